"""Whole models as PyG's users write them, each with its inputs. Every layer is 64 wide."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

import graphs
from pyg_library import nn as gnn

WIDTH = 64

Case: TypeAlias = tuple[nn.Module, tuple[Any, ...]]


def _inputs(edges: graphs.Edges) -> tuple[Tensor, Tensor]:
    src, dst, nodes = edges
    return torch.randn(nodes, WIDTH), torch.stack([torch.from_numpy(src), torch.from_numpy(dst)])


def _network(nodes: int = 50_000, edges: int = 1_000_000) -> tuple[Tensor, Tensor]:
    return _inputs(graphs.communities(nodes, edges, skew=1.8, seed=5))


def _cloud(points: int = 20_000, neighbours: int = 24) -> tuple[Tensor, Tensor, Tensor]:
    """Features, the edges from each point's nearest others, and positions in a box."""
    pos = 20 * torch.rand(points, 3)
    nearest = torch.from_numpy(KDTree(pos).query(pos, neighbours + 1)[1][:, 1:].ravel())
    centres = torch.arange(points).repeat_interleave(neighbours)
    return torch.randn(points, WIDTH), torch.stack([nearest, centres]), pos


def _with_attributes(x: Tensor, edges: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    return x, edges, torch.randn(edges.shape[1], width)


class Stack(nn.Module):
    def __init__(self, make: Callable[[], nn.Module], layers: int = 2) -> None:
        super().__init__()
        self.layers = nn.ModuleList(make() for _ in range(layers))

    def forward(self, x: Tensor, *graph: Any) -> Tensor:
        for layer in self.layers:
            x = layer(x, *graph).relu()
        return x


class Distance(gnn.MessagePassing):  # type: ignore[misc]
    """A layer of the user's own."""

    def __init__(self) -> None:
        super().__init__(aggr="mean")
        self.mix, self.scale = nn.Linear(WIDTH, WIDTH), nn.Parameter(torch.rand(WIDTH))

    def forward(self, x: Tensor, edge_index: Tensor, pos: Tensor) -> Any:
        return x + self.propagate(edge_index, h=self.mix(x), pos=pos)

    def message(self, h_i: Tensor, h_j: Tensor, pos_i: Tensor, pos_j: Tensor) -> Tensor:
        squared = (pos_i - pos_j).square().sum(-1, keepdim=True)
        return torch.tanh(h_j - h_i) * torch.exp(-squared * self.scale)


class Indexed(nn.Module):
    """With no graph library, as most interatomic potentials are."""

    def __init__(self) -> None:
        super().__init__()
        self.mix, self.filter = nn.Linear(WIDTH, WIDTH), nn.Linear(16, WIDTH)

    def forward(self, x: Tensor, edge_index: Tensor, basis: Tensor) -> Tensor:
        src, dst = edge_index[0], edge_index[1]
        messages = self.mix(x)[src] * nn.functional.silu(self.filter(basis))
        return x + torch.zeros_like(x).index_add_(0, dst, messages)


class Typed(nn.Module):
    def __init__(self, metadata: Any) -> None:
        super().__init__()
        self.layers = nn.ModuleList(gnn.HGTConv(WIDTH, WIDTH, metadata, heads=4) for _ in range(2))

    def forward(self, xs: dict[str, Tensor], edges: dict[Any, Tensor]) -> Tensor:
        for layer in self.layers:
            xs = layer(xs, edges)
        return xs["paper"]


def _gine() -> Case:
    """Small molecules, where the cost of a call decides."""

    def make() -> Any:
        return gnn.GINEConv(
            nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
        )

    return Stack(make, layers=4), _with_attributes(*_inputs(graphs.molecules(128, seed=1)), WIDTH)


def _pna() -> Case:
    x, edges = _network(20_000, 400_000)
    kinds = ["mean", "min", "max", "std"], ["identity", "amplification", "attenuation"]
    degrees = edges[1].bincount().bincount()
    return Stack(lambda: gnn.PNAConv(WIDTH, WIDTH, *kinds, degrees)), (x, edges)


def _edge_conv() -> Case:
    return Stack(
        lambda: gnn.EdgeConv(nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU()))
    ), _cloud()[:2]


def _rgcn(relations: int = 40) -> Case:
    x, edges = _network(20_000, 400_000)
    shares = 1 / torch.arange(1.0, relations + 1)
    kinds = torch.multinomial(shares, edges.shape[1], replacement=True)
    return Stack(lambda: gnn.RGCNConv(WIDTH, WIDTH, relations)), (x, edges, kinds)


def _hgt() -> Case:
    sizes = {"paper": 20_000, "author": 30_000, "field": 500}
    edges = {}
    for a, name, b, count in [
        ("paper", "cites", "paper", 150_000),
        ("author", "writes", "paper", 80_000),
        ("paper", "in", "field", 60_000),
    ]:
        edges[a, name, b] = torch.stack([torch.randint(sizes[end], (count,)) for end in (a, b)])
        edges[b, f"rev_{name}", a] = edges[a, name, b].flip(0)
    features = {kind: torch.randn(count, WIDTH) for kind, count in sizes.items()}
    return Typed((list(sizes), list(edges))), (features, edges)


MODELS: dict[str, Callable[[], Case]] = {
    "gcn": lambda: (Stack(lambda: gnn.GCNConv(WIDTH, WIDTH, cached=True)), _network()),
    "sage": lambda: (Stack(lambda: gnn.SAGEConv(WIDTH, WIDTH)), _network()),
    "gat": lambda: (Stack(lambda: gnn.GATConv(WIDTH, WIDTH // 4, heads=4)), _network()),
    "appnp": lambda: (Stack(lambda: gnn.APPNP(K=5, alpha=0.1, cached=True), 1), _network()),
    "gine": _gine,
    "gated": lambda: (Stack(lambda: gnn.ResGatedGraphConv(WIDTH, WIDTH)), _network()),
    "pna": _pna,
    "edge_conv": _edge_conv,
    "crystal": lambda: (
        Stack(lambda: gnn.CGConv(WIDTH, dim=16)),
        _with_attributes(*_cloud()[:2], 16),
    ),
    "own_layer": lambda: (Stack(Distance), _cloud()),
    "plain_torch": lambda: (Stack(Indexed), _with_attributes(*_cloud()[:2], 16)),
    "rgcn": _rgcn,
    "hgt": _hgt,
}
# Those whose layers take a sparse matrix, and multiply by it.
SPARSE = ("gcn", "sage", "appnp")
