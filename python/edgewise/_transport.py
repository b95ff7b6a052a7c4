"""How a graph travels: through a tracer as a pytree, from a file, and to another process."""

from collections.abc import Iterable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from edgewise._adjacency import TensorStorage
from edgewise.graph import Graph
from edgewise.typed import TypedGraph

# A tracer reaches each leaf as an attribute of the graph. A batch has `_parts` as a ninth.
_ARRAYS = (
    *("_src", "_dst"),
    *("_csr_offsets", "_csr_columns", "_csr_edge_ids"),
    *("_csc_offsets", "_csc_columns", "_csc_edge_ids"),
)


def _flatten(graph: Graph) -> tuple[list[Tensor], list[Any]]:
    return graph._prepared() + ([] if graph._parts is None else [graph._parts]), graph._traits()


def _flatten_with_keys(graph: Graph) -> tuple[list[tuple[Any, Tensor]], list[Any]]:
    leaves, traits = _flatten(graph)
    keys = map(_pytree.GetAttrKey, (*_ARRAYS, "_parts"))
    return list(zip(keys, leaves, strict=False)), traits


def _unflatten(leaves: Iterable[Tensor], traits: list[Any]) -> Graph:
    tensors = list(leaves)
    graph = Graph._over(TensorStorage(tensors[: len(_ARRAYS)]))
    graph._parts = tensors[-1] if len(tensors) > len(_ARRAYS) else None
    graph._set_traits(traits)
    return graph


def _array_property(position: int) -> property:
    return property(lambda graph: graph._prepared()[position])


def _for_another_process(graph: Graph) -> tuple[Any, ...]:
    """By value. As tensors, each graph would hold file descriptors for shared memory."""
    state = graph.__getstate__() | {"place": None}
    plain = {key: value.numpy() for key, value in state.items() if isinstance(value, Tensor)}
    return _blank_graph, (), state | plain


def _blank_graph() -> Graph:
    return Graph.__new__(Graph)


def register() -> None:
    for position, name in enumerate(_ARRAYS):
        setattr(Graph, name, _array_property(position))
    _pytree.register_pytree_node(
        Graph,
        _flatten,
        _unflatten,
        serialized_type_name="edgewise.Graph",
        flatten_with_keys_fn=_flatten_with_keys,
    )
    ForkingPickler.register(Graph, _for_another_process)
    if hasattr(torch.serialization, "add_safe_globals"):
        torch.serialization.add_safe_globals([Graph, TypedGraph])
