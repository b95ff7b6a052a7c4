"""From an `edge_index` to a graph, which is reused for as long as the edges are the same."""

from __future__ import annotations

import inspect
import sys
import threading
import weakref
from types import FrameType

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


class _ModelCall(threading.local):
    """The call of an accelerated model that this thread is in, and the tensors compared in it."""

    def __init__(self) -> None:
        self.frame: FrameType | None = None
        self.compared: dict[Edges, tuple[Tensor, int]] = {}

    def is_running(self) -> bool:
        """Asked of the stack, for PyTorch skips the closing hook after a Ctrl-C."""
        frame = inspect.currentframe()
        while frame is not None and frame is not self.frame:
            frame = frame.f_back
        return frame is not None


_call = _ModelCall()


def enter_model(model: object, args: object) -> None:
    if not torch.compiler.is_compiling() and not _call.is_running():
        _call.frame, _call.compared = sys._getframe(1), {}


def leave_model(model: object, args: object, output: object) -> None:
    if not torch.compiler.is_compiling() and (
        _call.frame is sys._getframe(1) or not _call.is_running()
    ):
        _call.frame, _call.compared = None, {}


def _readable(edge_index: Tensor) -> bool:
    """Whether comparing contents is cheap. On a device it waits for all queued work."""
    return edge_index.device.type == "cpu"


class Edges:
    """One `edge_index`, as it was, and the graphs that layers make of it."""

    def __init__(self, edge_index: Tensor, num_src: int, num_dst: int) -> None:
        self.graph = Graph(edge_index[0], edge_index[1], num_src=num_src, num_dst=num_dst)
        self._looped: Graph | None = None
        self._note(edge_index)

    def _note(self, edge_index: Tensor) -> None:
        """A tensor from inference mode has no version counter, and is compared every time."""
        if not _readable(edge_index) and not edge_index.is_inference() and _call.is_running():
            _call.compared[self] = edge_index, edge_index._version

    def is_known_to_match(self, edge_index: Tensor) -> bool:
        seen, version = _call.compared.get(self, (None, 0))
        return seen is edge_index and version == edge_index._version and _call.is_running()

    def matches(self, edge_index: Tensor) -> bool:
        """By contents, for the version counter misses writes through NumPy or `.data`."""
        storage = self.graph._storage
        if not _readable(edge_index):
            ends = torch.stack(storage.arrays("ends")).to(edge_index.device)
            if same := bool((edge_index == ends).all()):
                self._note(edge_index)
            return same
        given = _arrays.on_host(edge_index).numpy()
        return all(
            np.array_equal(given[side, :stop], storage.end(side).numpy()[:stop])
            for stop in (_GLANCE, None)
            for side in (SRC, DST)
        )

    def looped(self) -> Graph:
        """In PyG's order: the edges that are not loops, then a loop at each node of both sides."""
        if self._looped is None:
            graph = self.graph
            src, dst = graph._storage.end(SRC), graph._storage.end(DST)
            loops = torch.arange(min(graph.num_src, graph.num_dst), dtype=src.dtype, device="cpu")
            others = src != dst
            src, dst = (torch.cat([ids[others], loops]) for ids in (src, dst))
            looped = Graph(src, dst, num_src=graph.num_src, num_dst=graph.num_dst).to(graph.device)
            self._looped = looped._replace(idtype=graph.idtype)
        return self._looped


# Outside the layers, so that copying or saving a model takes no graph along.
_recent: weakref.WeakKeyDictionary[object, list[Edges]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def edges_for(layer: object, edge_index: Tensor, num_src: int, num_dst: int) -> Edges:
    """The layer's own from before, or another layer's, or new ones."""
    with _lock:
        own = _recent.get(layer, [])
        known = dict.fromkeys([*own, *(edges for kept in _recent.values() for edges in kept)])
    shape = (num_src, num_dst, edge_index.shape[1]), edge_index.device
    alike = [e for e in known if (e.graph._storage.counts(), e.graph.device) == shape]
    with _arrays.ordinary():
        found = (
            next((edges for edges in alike if edges.is_known_to_match(edge_index)), None)
            or next((edges for edges in alike if edges.matches(edge_index)), None)
            or Edges(edge_index, num_src, num_dst)
        )
    with _lock:
        _recent[layer] = [found, *(edges for edges in own if edges is not found)][:_KEPT]
    return found
