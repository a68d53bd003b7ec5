"""Parsing the arguments of a `command:` model, and finding the files that they name."""

import os
import re
import shlex
import shutil
import tempfile
from itertools import takewhile
from pathlib import Path, PureWindowsPath

_SHELL_ESCAPE = re.compile(r"""\\[ '"]""")
_WINDOWS_DRIVE = re.compile(r"\b[A-Za-z]:\\")
_ASSIGNMENT = re.compile(r"([-+\w.]+=)(.*\w.*)")
_SCRIPT_SUFFIXES = (".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".jl", ".ps1")
_MAX_CHECKPOINT_ENTRIES = 2000  # files and directories


def split_command(command: str) -> list[str]:
    """Split `command` as a POSIX shell does, but keep the backslashes of a Windows path."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt" or _WINDOWS_DRIVE.search(command) or not _SHELL_ESCAPE.search(command):
        lexer.escape = ""
    return list(lexer)


def is_program(argument: str) -> bool:
    """Return False if `argument` is an assignment or a command line, which may contain a secret."""
    first_word, separator, _ = argument.partition(" ")
    if os.path.isfile(argument):
        return True
    return not (re.search(r"^\w+=|\s--?\w", argument) or (separator and shutil.which(first_word)))


def get_command_name(command: str) -> str:
    """Return the stems of the program and script in `command`, such as `python-serve`.

    Only a script that precedes all options counts, since other arguments may contain secrets.
    """
    program, *arguments = split_command(command)
    positionals = takewhile(lambda argument: not argument.startswith("-"), arguments)
    scripts = [name for name in positionals if name.endswith(_SCRIPT_SUFFIXES) and "=" not in name]
    return "-".join(PureWindowsPath(name).stem for name in (program, *scripts[:1]))


def split_assignment(argument: str) -> tuple[str, str]:
    """Split `--ckpt=best.pt` into `--ckpt=` and `best.pt`. Any other `argument` has no prefix."""
    match = _ASSIGNMENT.fullmatch(argument)
    return (match[1], match[2]) if match else ("", argument)


def find_argument_paths(arguments: list[str]) -> list[Path]:
    """Return the existing paths that `arguments` name, as in `best.pt` or `--ckpt=best.pt`."""
    names = (name for argument in arguments for name in (argument, split_assignment(argument)[1]))
    return [
        Path(name) for name in dict.fromkeys(names) if os.path.isfile(name) or os.path.isdir(name)
    ]


def list_checkpoint_files(directory: Path, cache_root: Path) -> list[Path] | None:
    """Return the files under `directory`, or None if `directory` is evidently not a checkpoint."""
    working_directories = (Path.cwd(), Path.home(), Path(tempfile.gettempdir()), cache_root)
    if any(path.resolve().is_relative_to(directory.resolve()) for path in working_directories):
        return None
    files: list[Path] = []
    entry_count = 0
    for parent, subdirectories, filenames in directory.walk(follow_symlinks=True):
        subdirectories[:] = [n for n in subdirectories if not n.startswith((".", "__pycache__"))]
        entry_count += len(subdirectories) + len(filenames)
        if entry_count > _MAX_CHECKPOINT_ENTRIES or _is_result_directory(parent):
            return None
        files += [parent / name for name in filenames if not name.startswith(".")]
    return sorted(file for file in files if file.is_file())


def _is_result_directory(directory: Path) -> bool:
    run_file = directory / "run.json"  # some training tools also write a file with this name
    return run_file.is_file() and b'"probegen"' in run_file.read_bytes()
