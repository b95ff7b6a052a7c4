"""The indices that a model gathers and scatters by, and the graphs that pairs of them make.

An index is known by its contents, for layers often build the same one anew, and a tensor can be
refilled in ways that its version counter misses.
"""

from __future__ import annotations

import collections
import threading
import weakref
from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise import _arrays
from edgewise.graph import Graph

# Training and validation take turns, so a model keeps the indices of its last two calls.
_CALLS_KEPT = 2


class Index:
    """A list of ids, as it was. What is worked out from it is kept with it."""

    def __init__(self, ids: Tensor) -> None:
        self.ids = ids.clone(memory_format=torch.contiguous_format)
        bounds: list[int] = torch.stack(self.ids.aminmax()).tolist() if len(ids) else [0, -1]
        self.least, self.largest = bounds
        self.derived: dict[Any, Any] = {}
        # As the destinations, by the index of the sources.
        self.with_sources: weakref.WeakKeyDictionary[Index, dict[Any, Any]] = (
            weakref.WeakKeyDictionary()
        )


class Side(NamedTuple):
    """One end of the edges: an index into tensors of so many rows."""

    by: Index
    rows: int

    def fits(self) -> bool:
        return bool(self.by.least >= 0 and self.by.largest < self.rows)

    def degrees(self) -> Tensor:
        if (found := self.by.derived.get(key := ("degrees", self.rows))) is None:
            with _arrays.ordinary():
                found = self.by.derived[key] = self.by.ids.bincount(minlength=self.rows)
        return found

    def by_node(self) -> tuple[Graph, bool]:
        """A graph with an edge from each node, and whether every node has edges here. One that has
        none is stood in for by one that has, so that its NaN cannot reach a gradient."""
        if (found := self.by.derived.get(key := ("by node", self.rows))) is None:
            with _arrays.ordinary():
                used = self.degrees() > 0
                ids = torch.arange(self.rows, device=used.device).where(used, self.by.largest)
                found = self.by.derived[key] = Graph(ids, ids, self.rows), bool(used.all())
        return found


def graphs_between(src: Side, dst: Side) -> dict[Any, Any]:
    """Where they are kept. That of the edges as they are has the key (sources, destinations)."""
    return dst.by.with_sources.setdefault(src.by, {})


def graph_of(src: Side, dst: Side) -> Graph:
    graphs, key = graphs_between(src, dst), (src.rows, dst.rows)
    if key not in graphs:
        with _arrays.ordinary():
            graphs[key] = Graph(src.by.ids, dst.by.ids, num_src=src.rows, num_dst=dst.rows)
    graph: Graph = graphs[key]
    return graph


def changes_show(tensor: Tensor) -> bool:
    """Whether a write to it is a call of PyTorch's. Memory that NumPy shares cannot be resized."""
    return not tensor.is_inference() and tensor.untyped_storage().resizable()


_alive: weakref.WeakSet[Index] = weakref.WeakSet()
# Outside the models, so that copying or saving one takes no graph along.
_recent: weakref.WeakKeyDictionary[object, collections.deque[set[Index]]] = (
    weakref.WeakKeyDictionary()
)
_lock = threading.Lock()


class Indices:
    """Those of one call of a model, in which each tensor is compared once until it is written
    to."""

    def __init__(self, model: object) -> None:
        self._model, self._used = model, set[Index]()
        # Holding each tensor keeps its address from being used again.
        self._compared: dict[Any, tuple[Tensor, int, Index]] = {}
        self.lengths: set[int] = set()

    def forget(self) -> None:
        self._compared.clear()

    def find(self, ids: Tensor) -> Index:
        kind = ids.shape, ids.dtype, ids.device
        key = ids.data_ptr(), ids.stride(), kind
        trusted = changes_show(ids)
        if trusted and (seen := self._compared.get(key)) and seen[0]._version == seen[1]:
            return seen[2]
        with _lock:
            alike = [i for i in _alive if (i.ids.shape, i.ids.dtype, i.ids.device) == kind]
            if not self._used:
                kept = collections.deque[set[Index]](maxlen=_CALLS_KEPT)
                _recent.setdefault(self._model, kept).append(self._used)
        with _arrays.ordinary():
            found = next((i for i in alike if torch.equal(i.ids, ids)), None) or Index(ids)
        with _lock:
            _alive.add(found)
        self._used.add(found)
        self.lengths.add(len(ids))
        if trusted:
            self._compared[key] = ids, ids._version, found
        return found
