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
    """Every edge into one part's nodes, for training on the whole graph without sampling.

    Each rank (each process of the job) holds one part of the nodes. The part's *boundary* is the
    other ranks' nodes that have an edge into it. Before each layer, `extend` fetches the boundary's
    rows. All ranks must make a `FullGraph`, and call `extend` in the same order.

    Args:
        part: This rank's part, from `open_part`.
        self_loops: Whether to give each destination exactly one loop, in place of any that it has.

    Attributes:
        graph: A bipartite `Graph`. Its destinations are the part's nodes. Its sources are those
            nodes, and then the boundary.

    Examples:
        >>> part = ew.distributed.open_part("parts")  # doctest: +SKIP
        >>> full = ew.distributed.FullGraph(part)  # doctest: +SKIP
        >>> layer = ew.nn.SAGEConv(8, 4, "mean")
        >>> scores = layer(full.graph, full.extend(part.x))  # doctest: +SKIP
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
        """Adds the boundary's rows to this part's, by an exchange with the other ranks.

        In the backward pass, the boundary's gradients go back to the ranks that own those nodes,
        and are added to theirs.

        Args:
            x: A row for each of the part's nodes, `[graph.num_dst, ...]`.

        Returns:
            A row for each source of `graph`, `[graph.num_src, ...]`. The rows of `x` come first.

        Raises:
            ConnectionError: If another rank has ended, is stuck or cannot be reached.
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
