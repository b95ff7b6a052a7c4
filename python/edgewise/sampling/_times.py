"""A graph's edges in the order of their times."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise._arrays import EDGE, on_host
from edgewise.graph import Graph
from edgewise.sampling._tables import Array
from edgewise.typed import TypedGraph, inverse


def as_times(name: str, times: Any, count: int) -> Tensor:
    # Python's floats are doubles, which a date in seconds needs.
    found = times if isinstance(times, Tensor) else torch.from_numpy(np.array(times))
    if found.shape != (count,):
        raise ValueError(f"{name} must have shape [{count}], got {list(found.shape)}")
    if found.isnan().any():
        raise ValueError(f"{name} must not hold NaN")
    return on_host(found.detach()).to(torch.float64 if found.is_floating_point() else torch.int64)


class Timeline:
    """`graph` has each relation's edges sorted by time, so those up to a time lie together.

    C sees a time as its rank among the distinct ones, whatever its dtype.
    """

    def __init__(self, graph: Graph | TypedGraph, times: Any) -> None:
        if isinstance(graph, Graph):
            flat = as_times("times", times, graph.num_edges)
        else:
            counts, names = graph._counts[EDGE], graph._schema.relations
            found = graph._numbered("times", times, EDGE)
            given = {
                names[r]: as_times(f"times[{names[r]}]", t, counts[r]) for r, t in found.items()
            }
            if not given:
                raise ValueError("times must have a tensor for at least one relation")
            dtype = torch.cat([t[:0] for t in given.values()]).dtype
            # A relation with no times has always been there.
            dawn = -torch.inf if dtype.is_floating_point else torch.iinfo(dtype).min
            always = torch.full((1,), dawn, dtype=dtype, device="cpu")
            flat = torch.cat([given.get(r, always.expand(n)) for r, n in graph.num_edges.items()])
        self._distinct, ranks = flat.unique(return_inverse=True)  # type: ignore[no-untyped-call]
        order = ranks.argsort(stable=True)
        self.graph: Graph | TypedGraph
        if isinstance(graph, Graph):
            self.graph = graph.edge_subgraph(order)
        else:
            order = order[graph._type_ids(EDGE).cpu()[order].argsort(stable=True)]
            self.graph = TypedGraph._of_flat(
                graph._schema, graph._counts, graph.flat.edge_subgraph(order)
            )
        # By new id, the old id and the rank; by old id, the new one.
        self.order: Array = order.int().numpy()
        self.ranks: Array = ranks[order].numpy()
        self.places: Array = inverse(order).int().numpy()

    def ranks_of(self, times: Tensor) -> Array:
        """For each, that of the last time which is not later."""
        dtype = torch.promote_types(times.dtype, self._distinct.dtype)
        return (
            torch.searchsorted(self._distinct.to(dtype), times.to(dtype), right=True) - 1
        ).numpy()
