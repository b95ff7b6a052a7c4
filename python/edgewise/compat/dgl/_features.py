"""The part of a DGLGraph that holds features, and copies, moves and stores them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._ids import retyped
from edgewise.compat.dgl._structure import Relation, Structure
from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.frame import Frame, Initializer, Scheme
from edgewise.graph import Graph

_PICKLE_VERSION = 1
_FIELDS = ("_graph", "_relation", "_frames", "_sizes")
G = TypeVar("G", bound="Featured")


class Featured(Structure):
    # By SRC, DST and EDGE. With one node type, the first two are one object.
    _frames: tuple[Frame, ...]

    @classmethod
    def _of(
        cls: type[G], graph: Graph, relation: Relation, frames: Sequence[Frame] | None = None
    ) -> G:
        made = cls.__new__(cls)
        made._graph, made._relation = graph, relation
        made._frames = tuple(
            frames or made._each_frame(lambda at: Frame(graph._storage.count(at), graph.device))
        )
        return made

    def _each_frame(self, make: Callable[[int], Frame]) -> tuple[Frame, ...]:
        sources = make(SRC)
        return sources, make(DST) if self.is_unibipartite else sources, make(EDGE)

    @property
    def srcdata(self) -> Frame:
        return self._frames[SRC]

    @property
    def dstdata(self) -> Frame:
        return self._frames[DST]

    @property
    def edata(self) -> Frame:
        return self._frames[EDGE]

    def node_attr_schemes(self, ntype: str | None = None) -> dict[str, Scheme]:
        return self._frames[self._side(ntype)].schemes

    def edge_attr_schemes(self, etype: Any = None) -> dict[str, Scheme]:
        return self._frames[self._edge_side(etype)].schemes

    def set_n_initializer(
        self, initializer: Initializer, field: str | None = None, ntype: str | None = None
    ) -> None:
        self._frames[self._side(ntype)].set_initializer(initializer, field)

    def set_e_initializer(
        self, initializer: Initializer, field: str | None = None, etype: Any = None
    ) -> None:
        self._frames[self._edge_side(etype)].set_initializer(initializer, field)

    def __copy__(self: G) -> G:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def clone(self: G) -> G:
        """The same edges and tensors, in a graph whose features are set and deleted apart."""
        twin = self.__copy__()
        twin._frames = self._each_frame(lambda at: self._frames[at].clone())
        return twin

    local_var = clone

    @contextlib.contextmanager
    def local_scope(self) -> Iterator[None]:
        graph, sizes, frames = self._graph, self._sizes, self._frames
        saved = [(frame, frame._columns.copy(), frame._initializers) for frame in frames]
        try:
            yield
        finally:
            for frame, columns, initializers in saved:
                frame._columns, frame._initializers = columns, initializers
            if self._graph is not graph:  # the old features fit only the old nodes and edges
                self._graph, self._sizes, self._frames = graph, sizes, frames

    def to(self: G, device: Any, non_blocking: bool = False) -> G:
        if device is None or torch.device(device) == self.device:
            return self
        twin = self.__copy__()
        twin._graph = retyped(self._graph, None, device)
        twin._frames = self._each_frame(lambda at: self._frames[at].to(twin.device, non_blocking))
        twin._sizes = tuple(None if s is None else s.to(twin.device) for s in self._sizes)
        return twin

    def cpu(self: G) -> G:
        return self.to("cpu")

    def astype(self: G, idtype: torch.dtype | None) -> G:
        if idtype is None or idtype == self.idtype:
            return self
        twin = self.clone()
        twin._graph = retyped(self._graph, idtype)
        return twin

    def formats(self: G, formats: str | Sequence[str] | None = None) -> Any:
        """Every layout is always allowed, and built when it is first needed."""
        known = ["coo", "csr", "csc"]
        if formats is None:
            return {"created": known, "not created": []}
        if not set([formats] if isinstance(formats, str) else formats) <= set(known):
            raise DGLError(f"formats must be among {known}, got {formats!r}")
        return self.clone()

    def create_formats_(self) -> None:
        self._graph.prepare()

    def __getstate__(self) -> dict[str, Any]:
        frames = self._frames if self.is_unibipartite else self._frames[DST:]
        return {
            "version": _PICKLE_VERSION,
            "graph": self._graph,
            "relation": self._relation,
            "sizes": self._sizes,
            "frames": [(frame._columns, frame._initializers) for frame in frames],
            "attributes": {
                name: value for name, value in vars(self).items() if name not in _FIELDS
            },
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.get("version") if isinstance(state, dict) else None
        if version != _PICKLE_VERSION:
            raise DGLError(
                f"this graph was pickled in format {version}, and this release of edgewise reads "
                f"format {_PICKLE_VERSION}: upgrade edgewise, or pass it through save_graphs"
            )
        self._graph, self._relation, self._sizes = state["graph"], state["relation"], state["sizes"]
        stored = iter(state["frames"])

        def restore(target: int) -> Frame:
            columns, initializers = next(stored)
            frame = Frame(self._graph._storage.count(target), self.device)
            frame._columns, frame._initializers = dict(columns), initializers
            return frame

        self._frames = self._each_frame(restore)
        vars(self).update(state["attributes"])

    # Last, for in a class's body these hide the built-in types.
    def long(self: G) -> G:
        return self.astype(torch.int64)

    def int(self: G) -> G:
        return self.astype(torch.int32)
