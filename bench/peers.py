"""The libraries that are installed, and one graph in the form that each of them likes best."""

import importlib
import warnings
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise.compat._names import supply_torchscript
from graphs import Edges

warnings.filterwarnings("ignore", message="Sparse (CSR tensor support|invariant checks)")


def optional(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


supply_torchscript()
dgl = optional("dgl")
pyg = optional("torch_geometric")
torch_scatter = optional("torch_scatter")
torch_sparse = optional("torch_sparse")


def versions() -> dict[str, str]:
    found = {
        "torch": torch,
        "dgl": dgl,
        "pyg": pyg,
        "torch_scatter": torch_scatter,
        "torch_sparse": torch_sparse,
    }
    return {name: str(module.__version__) for name, module in found.items() if module}


class Forms:
    def __init__(self, edges: Edges, device: str = "cpu") -> None:
        self.src, self.dst = (torch.from_numpy(ends).to(device) for ends in edges[:2])
        self.nodes, self.edges = edges[2], len(self.src)

    def fresh(self) -> ew.Graph:
        """With its layouts, but not yet the row order that use would earn it."""
        return ew.Graph(self.src, self.dst, self.nodes).prepare()

    @cached_property
    def reused(self) -> ew.Graph:
        """After 40 ordinary calls in each direction, as early in a training run."""
        graph = ew.Graph(self.src, self.dst, self.nodes)
        x = torch.ones(self.nodes, 128, device=self.src.device, requires_grad=True)
        for _ in range(40):
            torch.autograd.grad(ew.ops.copy_u_sum(graph, x), x, x)
        return graph

    @cached_property
    def order(self) -> Tensor:
        """The edges by destination and then source."""
        return (self.dst * self.nodes + self.src).argsort(stable=True)

    @cached_property
    def offsets(self) -> Tensor:
        return torch.nn.functional.pad(self.dst.bincount(minlength=self.nodes).cumsum(0), (1, 0))

    @cached_property
    def columns(self) -> Tensor:
        return self.src[self.order]

    def csr(self, dtype: torch.dtype, idtype: torch.dtype) -> Tensor:
        values, size = torch.ones_like(self.src, dtype=dtype), (self.nodes, self.nodes)
        return torch.sparse_csr_tensor(
            self.offsets.to(idtype), self.columns.to(idtype), values, size
        )

    @cached_property
    def sparse_tensor(self) -> Any:
        size = (self.nodes, self.nodes)
        return torch_sparse.SparseTensor(
            rowptr=self.offsets, col=self.columns, sparse_sizes=size, is_sorted=True
        )

    @cached_property
    def dgl_graph(self) -> Any:
        graph = dgl.graph((self.src.int(), self.dst.int()), num_nodes=self.nodes)
        graph.create_formats_()
        return graph
