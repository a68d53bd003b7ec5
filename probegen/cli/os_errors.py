"""Conversion of operating system errors to messages and exit codes."""

import errno

from probegen.core.errors import InputError, ProbegenError, WorkError

_PERMISSION_REMEDY = "Change the permissions, or choose another path."
_CONFLICT_REMEDY = "Move the conflicting file, or choose another path."
_REMEDIES = {
    errno.EACCES: _PERMISSION_REMEDY,
    errno.EPERM: _PERMISSION_REMEDY,
    errno.EROFS: "Choose a path on a writable file system.",
    errno.EEXIST: _CONFLICT_REMEDY,
    errno.ENOTDIR: _CONFLICT_REMEDY,
    errno.EISDIR: "Expected the path of a file.",
    errno.ENOENT: "Check the path.",
    errno.ELOOP: "Check the symbolic links in the path.",
    errno.ENAMETOOLONG: "Choose a shorter path.",
}
_PATH_HINT = "--out sets the output directory, and PROBEGEN_CACHE the cache directory."


def convert_os_error(error: OSError) -> ProbegenError:
    """Return `error` with its path and a remedy, as `InputError` if the path is the cause."""
    message = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return WorkError(f"{message} Free some space on that disk, or use another: {_PATH_HINT}")
    if error.errno == errno.EFBIG:
        return WorkError(f"{message} Raise the file size limit (ulimit -f), or use another disk.")
    if error.errno in _REMEDIES:
        return InputError(f"{message} {_REMEDIES[error.errno]}")
    return WorkError(message)
