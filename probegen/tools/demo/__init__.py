"""The `demo` command, with its recipe and sentences."""
