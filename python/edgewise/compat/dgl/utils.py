"""Helpers for writing layers."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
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


def apply_each(data: Any, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """To each value of a dict or a list, or else to `data` itself."""
    if isinstance(data, Mapping):
        return {key: fn(value, *args, **kwargs) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [fn(value, *args, **kwargs) for value in data]
    return fn(data, *args, **kwargs)


def recursive_apply(data: Any, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """To each value within dicts, lists and tuples at any depth."""
    if not isinstance(data, Mapping | list | tuple):
        return fn(data, *args, **kwargs)
    found = apply_each(data, recursive_apply, fn, *args, **kwargs)
    return tuple(found) if isinstance(data, tuple) else found


get_num_threads, set_num_threads = torch.get_num_threads, torch.set_num_threads
