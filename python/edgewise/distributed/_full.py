"""Whole-graph passes over a partitioned graph."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from edgewise import ops
from edgewise.distributed import _communicator
from edgewise.distributed._folder import Part, expect_part
from edgewise.distributed._remote import boundary, route
from edgewise.ops._primitive import expect_tensor
from edgewise.sampling._steps import Adjacency, Rule, block_of, draw, number


class _Exchange(torch.autograd.Function):
    """All-to-all on the model's own process group. Its gradient goes back the way it came."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, sent: list[int], expected: list[int]) -> Tensor:
        ctx.counts = expected, sent
        arrived = rows.new_empty((sum(expected), *rows.shape[1:]))
        with _communicator.in_contact():
            dist.all_to_all_single(arrived, rows.contiguous(), expected, sent)
        return arrived

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Exchange.apply(grad, *ctx.counts), None, None


class FullGraph:
    """Every edge into this rank's nodes. All ranks make one, and call `extend` in the same order.

    `graph` is bipartite. Its destinations are the part's nodes, and its sources those and then the
    boundary: the other ranks' nodes that have an edge to here. `self_loops` gives each destination
    exactly one loop.
    """

    def __init__(self, part: Part, *, self_loops: bool = False) -> None:
        comm = _communicator.current()
        with comm.together():
            expect_part(part)
        own = np.arange(part.first, part.first + part.num_nodes, dtype=np.int32)
        offsets, columns = part._arrays["offsets"], part._arrays["columns"]
        # Where each edge is among the part's, or -1 for a loop. None if they are the part's own.
        self._stored_edges = None
        if self_loops:
            rule = Rule(self_loops=True, edge_ids="edge_weight" in part._arrays)
            rows = Adjacency(offsets, columns, first=part.first)
            offsets, columns, self._stored_edges = draw(rows, own, [-1], rule)
        # Ascending ids are grouped by part, which is the order in which their rows arrive.
        outside = boundary(part)[0]
        sources = np.concatenate([own, outside])
        self.graph = block_of(
            offsets, number(sources, columns, part.total_nodes).places, len(sources)
        )
        way = route(part, outside)
        self._expected = way.counts()
        asked, self._sent = comm.worker.submit(comm.ask, way.rows, self._expected).result()
        self._asked = torch.from_numpy(asked)

    def extend(self, x: Tensor) -> Tensor:
        """From a row for each of the part's nodes, one for each source of `graph`.

        In the backward pass, the boundary's gradients are added to their owners'.
        """
        expect_tensor("x", x)
        if x.shape[:1] != (self.graph.num_dst,):
            raise ValueError(f"x must have {self.graph.num_dst} rows, got shape {list(x.shape)}")
        if len(self._sent) == 1:
            return x
        self._asked = self._asked.to(x.device)
        rows = ops.gather(x, self._asked) if x.is_floating_point() else x[self._asked]
        arrived = _Exchange.apply(rows, self._sent, self._expected)
        return torch.cat([x, arrived])
