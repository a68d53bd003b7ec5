"""GPU discovery, and device names in worker processes to which a scheduler assigns one GPU."""

import ctypes
import os
import platform
import re
import runpy
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

ASSIGNED_GPU_VARIABLE = "PROBEGEN_GPU_IS_ASSIGNED"  # set in each Ray actor


def remove_gpu_index(device: str) -> str:
    return re.sub(r"^cuda:\d+$", "cuda", device)


def resolve_device(device: str) -> str:
    """Return the name of `device` in this process. An assigned GPU is the only visible one."""
    return remove_gpu_index(device) if ASSIGNED_GPU_VARIABLE in os.environ else device


def list_cuda_devices() -> list[str]:
    """Return the CUDA device names. The slow torch import is skipped if no GPU can exist."""
    if "torch" not in sys.modules and not _may_have_cuda():
        return []
    cuda = import_module("torch").cuda
    return [f"cuda:{index}" for index in range(cuda.device_count() if cuda.is_available() else 0)]


def _may_have_cuda() -> bool:
    """Return False only if torch is a CPU build or the NVIDIA driver is missing."""
    spec = find_spec("torch")
    version_file = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    if version_file is None or not version_file.is_file():
        return True
    build_info = runpy.run_path(str(version_file))
    if not build_info.get("cuda"):
        return bool(build_info.get("hip"))  # torch also names AMD GPUs `cuda`
    try:
        ctypes.CDLL("nvcuda.dll" if platform.system() == "Windows" else "libcuda.so.1")
    except OSError:
        return False
    return True
