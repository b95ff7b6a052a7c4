"""FusedMM's generated SpMM, where FUSEDMM names a shared build of it: float32, int64 ids."""

import ctypes
import os

import torch
from torch import Tensor

library = ctypes.CDLL(os.environ["FUSEDMM"]) if "FUSEDMM" in os.environ else None


def product(offsets: Tensor, columns: Tensor, x: Tensor) -> Tensor:
    assert library
    out, (one, zero) = torch.empty_like(x), map(ctypes.c_float, (1, 0))
    rows, width, edges = map(ctypes.c_int64, (*x.shape, len(columns)))
    ids, begins, ends, given, made = (
        ctypes.c_void_p(t.data_ptr()) for t in (columns, offsets, offsets[1:], x, out)
    )
    matrix = edges, rows, rows, None, ids, begins, ends
    dense = given, width, given, width, zero, made, width
    library.sgfusedMM_csr(ctypes.c_char(b"g"), rows, rows, width, one, *matrix, *dense)
    return out
