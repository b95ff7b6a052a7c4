"""What `g.adj()` gives."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from edgewise.compat import _names
from edgewise.compat.dgl._kernels import spmm
from edgewise.graph import Graph


class SparseMatrix:
    """A row for each source, a column for each destination, and a value for each edge."""

    def __init__(self, graph: Graph, val: Tensor | None) -> None:
        self._graph, self.shape, self.nnz = graph, (graph.num_src, graph.num_dst), graph.num_edges
        self.val = torch.ones(self.nnz, device=graph.device) if val is None else val
        self.dtype, self.device = self.val.dtype, self.val.device
        self.coo, self.csr, self.csc = graph.edges, graph.csr, graph.csc

    def __getattr__(self, name: str) -> Any:
        raise _names.no_attribute(f"dgl.sparse.SparseMatrix.{name}")

    @property
    def row(self) -> Tensor:
        return self.coo()[0]

    @property
    def col(self) -> Tensor:
        return self.coo()[1]

    def indices(self) -> Tensor:
        return torch.stack(self.coo())

    def to_dense(self) -> Tensor:
        dense = self.val.new_zeros(*self.shape, *self.val.shape[1:])
        return dense.index_put(self.coo(), self.val, accumulate=True)

    def transpose(self) -> SparseMatrix:
        return SparseMatrix(self._graph.reverse(), self.val)

    t, T = transpose, property(transpose)

    def __matmul__(self, dense: Tensor) -> Tensor:
        if not isinstance(dense, Tensor) or self.val.dim() > 1:
            raise _names.not_covered("that product of dgl.sparse")
        return spmm(self._graph.reverse(), "mul", "sum", dense, self.val.to(dense.dtype))

    def __repr__(self) -> str:
        return f"SparseMatrix(indices={self.indices()}, values={self.val}, shape={self.shape})"
