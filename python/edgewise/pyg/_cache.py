"""From an `edge_index` to a graph, which is reused for as long as the edges are the same."""

from __future__ import annotations

import threading
import weakref

import numpy as np
import torch
from torch import Tensor

from edgewise import _arrays
from edgewise._arrays import DST, SRC
from edgewise.graph import Graph

# A layer keeps the graphs of its last calls: two, for training and validation take turns.
_KEPT = 2
# Different edges nearly always differ within so many, which saves reading the rest.
_GLANCE = 64


def _stamp(edge_index: Tensor) -> tuple[object, ...] | None:
    """What changes when PyTorch writes to the tensor. One from inference mode has no counter."""
    if edge_index.is_inference():
        return None
    return edge_index._version, edge_index.data_ptr(), edge_index.stride()


def _readable(edge_index: Tensor) -> bool:
    """Whether comparing contents is cheap. On a device it would wait for all queued work."""
    return edge_index.device.type == "cpu"


class Edges:
    """One `edge_index`, as it was, and the graphs that layers make of it."""

    def __init__(self, edge_index: Tensor, num_src: int, num_dst: int) -> None:
        self.graph = Graph(edge_index[0], edge_index[1], num_src=num_src, num_dst=num_dst)
        self._origin, self._stamp = weakref.ref(edge_index), _stamp(edge_index)
        self._looped: Graph | None = None

    def matches(self, edge_index: Tensor, num_src: int, num_dst: int) -> bool:
        graph = self.graph
        if (graph._counts, graph.device) != (
            (num_src, num_dst, edge_index.shape[1]),
            edge_index.device,
        ):
            return False
        if not _readable(edge_index):
            unwritten = self._stamp is not None and self._stamp == _stamp(edge_index)
            return unwritten and self._origin() is edge_index
        # The version counter misses what is written through NumPy.
        given = _arrays.on_host(edge_index).numpy()
        return all(
            np.array_equal(given[side, :stop], graph._end(side).numpy()[:stop])
            for stop in (_GLANCE, None)
            for side in (SRC, DST)
        )

    def looped(self) -> Graph:
        """In PyG's order: the edges that are not loops, then a loop at each node of both sides."""
        if self._looped is None:
            graph = self.graph
            src, dst = graph._end(SRC), graph._end(DST)
            loops = torch.arange(min(graph.num_src, graph.num_dst), dtype=src.dtype, device="cpu")
            others = src != dst
            src, dst = (torch.cat([ids[others], loops]) for ids in (src, dst))
            looped = Graph(src, dst, num_src=graph.num_src, num_dst=graph.num_dst).to(graph.device)
            looped._idtype = graph.idtype
            self._looped = looped
        return self._looped


# Outside the layers, so that copying or saving a model takes no graph along.
_recent: weakref.WeakKeyDictionary[object, list[Edges]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def edges_for(layer: object, edge_index: Tensor, num_src: int, num_dst: int) -> Edges:
    """The layer's own from before, or another layer's, or new ones."""
    with _lock:
        own = _recent.get(layer, [])
        known = dict.fromkeys([*own, *(edges for kept in _recent.values() for edges in kept)])
    with _arrays.ordinary():
        found = next(
            (edges for edges in known if edges.matches(edge_index, num_src, num_dst)), None
        )
        found = found or Edges(edge_index, num_src, num_dst)
    with _lock:
        _recent[layer] = [found, *(edges for edges in own if edges is not found)][:_KEPT]
    return found
