"""Sparse operators with autograd.

The first dimension of a tensor counts nodes or edges. In the formulas, `e` is an edge, `u` its
source and `v` its destination. Operators that `dgl.ops` has too have the same names and arguments.
"""

from collections.abc import Callable as _Callable
from typing import TYPE_CHECKING as _TYPE_CHECKING

from torch import Tensor as _Tensor

from edgewise.ops import _message
from edgewise.ops._attention import dot_attention, gat_attention, gatv2_attention
from edgewise.ops._matmul import gather_mm, segment_mm
from edgewise.ops._message import gsddmm, gspmm
from edgewise.ops._segment import gather, scatter, segment_reduce
from edgewise.ops._softmax import edge_softmax, segment_softmax
from edgewise.ops._typed import multi_gspmm, typed_spmm

__all__ = [
    "dot_attention",
    "edge_softmax",
    "gat_attention",
    "gather",
    "gather_mm",
    "gatv2_attention",
    "gsddmm",
    "gspmm",
    "multi_gspmm",
    "scatter",
    "segment_mm",
    "segment_reduce",
    "segment_softmax",
    "typed_spmm",
]

_shorthands = _message.shorthands()
globals().update(_shorthands)
__all__ += _shorthands

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Callable[..., _Tensor]:
        return _shorthands[name]
