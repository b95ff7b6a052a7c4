"""What the message-passing layers share."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from edgewise.graph import Graph, expect_graph

# One tensor for all nodes, or the sources' and the destinations'.
Features: TypeAlias = Tensor | tuple[Tensor, Tensor]
Sizes: TypeAlias = int | tuple[int, int]
Activation: TypeAlias = Callable[[Tensor], Tensor] | None


def size_pair(sizes: Sizes) -> tuple[int, int]:
    return sizes if isinstance(sizes, tuple) else (sizes, sizes)


def choose(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def add_scalar(layer: torch.nn.Module, name: str, value: float, *, learnt: bool) -> None:
    """It is in the state dict either way."""
    tensor = torch.tensor([float(value)])
    if learnt:
        layer.register_parameter(name, torch.nn.Parameter(tensor))
    else:
        layer.register_buffer(name, tensor)


def xavier_normal(*weights: Tensor) -> None:
    for weight in weights:
        torch.nn.init.xavier_normal_(weight, torch.nn.init.calculate_gain("relu"))


def activated(activation: Activation, x: Tensor) -> Tensor:
    return x if activation is None else activation(x)


def destination_rows(graph: Graph, of_sources: Tensor) -> Tensor:
    """Given one tensor, a bipartite graph's destinations are taken to be its first sources."""
    if graph._renumbered:
        raise ValueError(
            "feat must be a pair, of the sources' and the destinations' features, for this graph's "
            "destinations are not its first sources"
        )
    return of_sources[: graph.num_dst] if graph.is_bipartite else of_sources


def feature_pair(graph: Graph, feat: Features, each: Activation = None) -> tuple[Tensor, Tensor]:
    """The sources' and the destinations' features. `each` is applied once to each given tensor."""
    expect_graph(graph)
    if isinstance(feat, tuple):
        return (each(feat[0]), each(feat[1])) if each else feat
    src = each(feat) if each else feat
    return src, destination_rows(graph, src)


class NeedsInEdges(torch.nn.Module):
    """A layer whose output for a node with no in-edge would not depend on the node at all."""

    def __init__(self, allow_zero_in_degree: bool) -> None:
        super().__init__()
        self._allow_zero_in_degree = allow_zero_in_degree

    def set_allow_zero_in_degree(self, set_value: bool) -> None:
        """Sets whether the layer accepts a graph in which a node has no in-edge.

        Args:
            set_value: `True` accepts such a graph. With `False`, `forward` raises `ValueError` for
                it. A traced model does not make this check.
        """
        self._allow_zero_in_degree = set_value

    def _check_in_edges(self, graph: Graph) -> None:
        expect_graph(graph)
        if self._allow_zero_in_degree or torch.compiler.is_compiling():
            return
        if not graph._storage.reaches_every_destination():
            node = int(graph.in_degrees().argmin())
            raise ValueError(
                f"node {node} has no in-edge, so {type(self).__name__} would ignore its features: "
                "use graph.add_self_loops(), or the layer's set_allow_zero_in_degree(True)"
            )
