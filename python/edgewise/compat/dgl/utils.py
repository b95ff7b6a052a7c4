"""Helpers for writing layers."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.base import DGLError


def expand_as_pair(input_: Any, g: DGLGraph | None = None) -> Any:
    """For the sources and for the destinations, which in a block are the first sources."""
    if isinstance(input_, tuple):
        return input_
    if g is None or not g.is_block:
        return input_, input_
    if isinstance(input_, Mapping):
        return input_, {ntype: rows[: g.num_dst_nodes(ntype)] for ntype, rows in input_.items()}
    return input_, input_[: g.num_dst_nodes()]


def check_eq_shape(input_: Tensor | tuple[Tensor, Tensor]) -> None:
    src, dst = (list(side.shape[1:]) for side in expand_as_pair(input_))
    if src != dst:
        raise DGLError(f"the sources' rows have shape {src}, but the destinations' have {dst}")
