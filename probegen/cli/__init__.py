"""The command-line interface, whose commands call the public functions.

An option has the name of the public function's parameter, so most commands forward `locals()`.
Heavy modules are imported only when a command runs, which keeps `--help` fast.
"""
