"""Putting the kernels on PyTorch's own threads."""

import os
from pathlib import Path

import torch

from edgewise import _C

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags in /proc/self/stat


def _is_forked_child() -> bool:
    """Whether the fork came before this import, too early for the extension to have seen it."""
    try:
        after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2]
        return bool(int(after_name.split()[6]) & _FORKED_WITHOUT_EXEC)
    except (OSError, IndexError, ValueError):
        return False


def share_with_torch() -> bool:
    """Use PyTorch's BLAS and thread count, and its OpenMP threads where they are safe to enter."""
    _C.use_blas(os.fsencode(torch._C.__file__))
    library = None if _is_forked_child() else os.fsencode(torch._C.__file__)
    return _C.use_threads(torch.get_num_threads, library)
