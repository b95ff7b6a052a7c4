"""Feature rows, dense or sparse, and their products with a layer's weights."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import dropout, linear

from edgewise import ops
from edgewise.graph import Graph

# A part's features may be too many to copy, so they are looked at this many numbers at a time.
_PIECE = 1 << 22
# A piece of this many floats stays in the cache with its mask.
_CACHED_NUMBERS = 1 << 16


def pieces(x: Tensor) -> Iterator[tuple[int, Tensor]]:
    step = max(_PIECE // x.shape[1], 1)
    return ((start, x[start : start + step].float()) for start in range(0, len(x), step))


@dataclass(frozen=True)
class SparseRows:
    """A graph with an edge from column to row for each non-zero, in order of rows."""

    graph: Graph
    values: Tensor  # [non-zeros, 1]

    @classmethod
    def of(cls, x: Tensor) -> SparseRows:
        if x.is_sparse:
            (rows, columns), values = x.indices(), x.values().float()
        else:
            found = [torch.zeros((0, 2), dtype=torch.int64)]
            found += [piece.nonzero() + torch.tensor([at, 0]) for at, piece in pieces(x)]
            rows, columns = torch.cat(found).T
            values = x[rows, columns].float()
        return cls(Graph(columns, rows, num_src=x.shape[1], num_dst=len(x)), values[:, None])

    @property
    def shape(self) -> tuple[int, int]:
        return self.graph.num_dst, self.graph.num_src

    def having(self, values: Tensor) -> SparseRows:
        return dataclasses.replace(self, values=values)

    def to(self, device: torch.device) -> SparseRows:
        return self.having(self.values.to(device))

    def take(self, rows: Tensor) -> SparseRows:
        sizes, columns = self.graph.in_degrees(), self.graph.edges()[0]
        starts, taken = (sizes.cumsum(0) - sizes)[rows], sizes[rows]
        owners = torch.repeat_interleave(taken)
        places = torch.arange(len(owners)) + (starts - taken.cumsum(0) + taken)[owners]
        graph = Graph(columns[places], owners, num_src=self.shape[1], num_dst=len(rows))
        return SparseRows(graph, self.values[places])


Rows = Tensor | SparseRows


def project(x: Rows, weight: Tensor, bias: Tensor | None = None, rows: int | None = None) -> Tensor:
    """`linear`, of the first `rows`."""
    if isinstance(x, Tensor):
        return linear(x[:rows], weight, bias)
    out = ops.u_mul_e_sum(x.graph, weight.T.contiguous(), x.values.to(weight.dtype))[:rows]
    return out if bias is None else out + bias


def dropped(x: Rows, rate: float) -> Rows:
    return dropout(x, rate) if isinstance(x, Tensor) else x.having(dropout(x.values, rate))


def drop_in_place(x: Tensor, rate: float) -> Tensor:
    """On a CPU, PyTorch's own mask would take half of a step. Here a draw serves four numbers."""
    if not rate or not x.is_cpu:
        return dropout(x, rate, inplace=True)
    limit = min(round(rate * 2**16), 2**16 - 1)
    for piece in x.view(-1).split(_CACHED_NUMBERS):  # type: ignore[no-untyped-call]
        draws = torch.empty(len(piece) // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[: len(piece)].float().ge_(limit - 2**15)
        piece.mul_(kept.mul_(2**16 / (2**16 - limit)))
    return x
