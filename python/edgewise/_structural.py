"""Features for a graph that has none: its nodes' degrees, and where each lies in it."""

import dataclasses

import torch
from torch import Tensor

from edgewise import ops
from edgewise.graph import Graph
from edgewise.io._data import GraphData

DIMENSIONS = 64
_ROUNDS = 16


def _symmetric(graph: Graph) -> Graph:
    src, dst = graph.edges()
    return Graph(torch.cat([src, dst]), torch.cat([dst, src]), graph.num_nodes).coalesce()[0]


def _profile(graph: Graph) -> Tensor:
    """Log degrees, and the mean, spread and range of the neighbours' (Cai and Wang, 2018)."""
    own = torch.stack([graph.in_degrees(), graph.out_degrees()], 1).float().log1p()
    both, size = _symmetric(graph), own.mean(1, keepdim=True)
    mean, square = ops.copy_u_mean(both, torch.cat([size, size**2], 1)).split(1, 1)  # type: ignore[no-untyped-call]
    ends = ops.copy_u_min(both, size), ops.copy_u_max(both, size)
    return torch.cat([own, mean, (square - mean**2).relu().sqrt(), *ends], 1)


def positions(graph: Graph) -> Tensor:
    """The leading eigenvectors of the normalised adjacency, by subspace iteration. The mean degree
    is added to each, or small components would take them all (Qin and Rohe, 2013)."""
    both = _symmetric(graph)
    degrees = both.in_degrees().float()[:, None]
    scale = (degrees + degrees.mean().clamp(min=1)).rsqrt()

    def step(x: Tensor) -> Tensor:
        return ops.copy_u_sum(both, x * scale) * scale

    shape = graph.num_nodes, min(DIMENSIONS, max(graph.num_nodes // 8, 2))
    basis = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    for _ in range(_ROUNDS):
        for _ in range(3):  # the shift puts the negative eigenvalues last
            basis = step(basis) + 0.5 * basis
        basis = torch.linalg.qr(basis).Q
    values, rotation = torch.linalg.eigh(basis.T @ step(basis))
    return torch.nn.functional.normalize(step(basis @ rotation) * values.relu(), dim=1)


def carried_over(data: GraphData, names: list[str], known: Tensor) -> tuple[Tensor, int]:
    """Positions from another graph, by name, and how many nodes were not in it. Those get the mean
    of their neighbours', for eigenvectors of two graphs cannot be compared."""
    rows = {name: at for at, name in enumerate(names)}
    found = torch.tensor([rows.get(str(n), -1) for n in data.names or range(data.graph.num_nodes)])
    placed, both = (found >= 0)[:, None], _symmetric(data.graph)
    x = known[found] * placed
    for _ in range(3):
        x = x.where(placed, torch.nn.functional.normalize(ops.copy_u_sum(both, x), dim=1))
    return x, int((~placed).sum())


def with_features(data: GraphData, placed: Tensor) -> GraphData:
    x = torch.cat([_profile(data.graph), placed], 1)
    note = f"there are no features, so {x.shape[1]} are made from the graph's structure"
    return dataclasses.replace(data, x=x, notes=(*data.notes, note))
