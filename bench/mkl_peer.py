"""MKL's inspector-executor SpMM, where the environment has libmkl_rt."""

import ctypes
import sys
import weakref
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

# The enumerators of mkl_spblas.h.
_NOT_TRANSPOSED, _GENERAL, _ROW_MAJOR = 10, 20, 101


class _Description(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("type", "mode", "diagonal")]


library: Any = next(
    (ctypes.CDLL(str(path)) for path in Path(sys.prefix).glob("lib/libmkl_rt.so*")), None
)


def _call(name: str, *args: Any) -> None:
    given = (ctypes.c_void_p(a.data_ptr()) if isinstance(a, Tensor) else a for a in args)
    if status := getattr(library, f"mkl_sparse_{name}")(*given):
        raise RuntimeError(f"mkl_sparse_{name} failed with status {status}")


class Product:
    """A square float32 matrix of ones, inspected for many products with `width` columns."""

    def __init__(self, offsets: Tensor, columns: Tensor, width: int) -> None:
        rows, self._handle = len(offsets) - 1, ctypes.c_void_p()
        offsets = offsets.int()
        self._arrays = offsets, offsets[1:], columns.int(), torch.ones(len(columns))
        self._kind = _Description(_GENERAL)
        _call("s_create_csr", ctypes.byref(self._handle), 0, rows, rows, *self._arrays)
        weakref.finalize(self, _call, "destroy", self._handle)
        _call("set_mm_hint", self._handle, _NOT_TRANSPOSED, self._kind, _ROW_MAJOR, width, 10_000)
        _call("optimize", self._handle)

    def __call__(self, x: Tensor) -> Tensor:
        out, width, (one, zero) = torch.empty_like(x), x.shape[1], map(ctypes.c_float, (1, 0))
        matrix = _NOT_TRANSPOSED, one, self._handle, self._kind
        _call("s_mm", *matrix, _ROW_MAJOR, x, width, width, zero, out, width)
        return out
