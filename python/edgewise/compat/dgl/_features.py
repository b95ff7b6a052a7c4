"""The part of a DGLGraph that holds features, and copies, moves and stores them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._ids import retyped
from edgewise.compat.dgl._matrix import SparseMatrix
from edgewise.compat.dgl._structure import Structure
from edgewise.compat.dgl._types import Place, schema_of
from edgewise.compat.dgl.base import EID, DGLError
from edgewise.compat.dgl.frame import Frame, Initializer, Scheme
from edgewise.typed import TypedGraph

_PICKLE_VERSION = 2
_FIELDS = ("_typed", "_frames", "_sizes")
G = TypeVar("G", bound="Featured")
Frames = dict[Place, Frame]


def _from_format_1(state: dict[str, Any], block: bool) -> dict[str, Any]:
    """It had one relation, whose sizes and frames came by SRC, DST and EDGE."""
    graph, (src, _, dst) = state["graph"], state["relation"]
    names = sorted({src, dst})
    schema = schema_of([src] if block else names, [dst] if block else None, [state["relation"]])
    sides = [SRC] if not graph.is_bipartite else [SRC, DST] if block or src < dst else [DST, SRC]
    nodes = [graph._storage.count(side) for side in sides]
    typed = TypedGraph._of_relations(
        schema, [nodes[:1], nodes[1:]] if block else [nodes] * 2, [graph]
    )
    frames = [state["frames"][side] for side in [*sides, -1]]
    return state | {
        "graph": typed,
        "frames": frames,
        "sizes": [state["sizes"][at] for at in [*sides, EDGE]],
    }


class Featured(Structure):
    _frames: Frames  # the nodes' first
    _tagged = (EDGE, "")  # a side whose rows list their edges in the order of that edge feature

    @classmethod
    def _of(cls: type[G], typed: TypedGraph, frames: Mapping[Place, Frame] | None = None) -> G:
        """A place that `frames` leaves out has no features."""
        made, given, device = cls.__new__(cls), frames or {}, typed.device
        made._typed = typed
        made._frames = {
            place: given[place] if place in given else Frame(made._count(place), device)
            for place in made._node_places() + made._places(EDGE)
        }
        return made

    def _cloned_frames(self, *, nodes: bool = True, edges: bool = True) -> Frames:
        return {
            place: frame.clone()
            for place, frame in self._frames.items()
            if (edges if place[0] == EDGE else nodes)
        }

    def _selected(self, kept: Mapping[Place, Tensor], store_ids: bool) -> Frames:
        """The frames of those rows. A place that is left out keeps all."""
        frames = {
            at: f.subframe(kept[at]) if at in kept else f.clone() for at, f in self._frames.items()
        }
        for place, ids in kept.items() if store_ids else ():
            frames[place][EID] = ids.to(self.idtype)
        return frames

    def _with_frames(self: G, change: Callable[[Frame], Frame]) -> G:
        twin = self.__copy__()
        twin._frames = {place: change(frame) for place, frame in self._frames.items()}
        return twin

    def adj(self, etype: Any = None, eweight_name: str | None = None) -> SparseMatrix:
        frame = self._frames[self._edge_place(etype)]
        return SparseMatrix(
            self._edges_of(etype), None if eweight_name is None else frame[eweight_name]
        )

    adjacency_matrix = adj

    def adj_tensors(self, fmt: str, etype: Any = None) -> tuple[Tensor, ...]:
        graph = self._edges_of(etype)
        if fmt == "coo":
            return graph.edges()
        if fmt not in ("csr", "csc"):
            raise DGLError(f"fmt must be 'coo', 'csr' or 'csc', got {fmt!r}")
        side, name = self._tagged
        tags = self._frames[EDGE, 0].get(name) if side == (DST if fmt == "csc" else SRC) else None
        if tags is None:
            return graph.csc() if fmt == "csc" else graph.csr()
        order = tags.argsort(stable=True).to(self.idtype)
        offsets, columns, edges = getattr(graph.edge_subgraph(order), fmt)()
        return offsets, columns, order[edges]

    def adj_external(
        self,
        transpose: bool = False,
        ctx: Any = "cpu",
        scipy_fmt: str | None = None,
        etype: Any = None,
    ) -> Any:
        """A sparse tensor or SciPy matrix, with a 1 for each edge. Its rows are the sources."""
        graph = self._edges_of(etype).reverse() if transpose else self._edges_of(etype)
        ends, shape = torch.stack(graph.edges()), (graph.num_src, graph.num_dst)
        if scipy_fmt is None:
            ones = torch.ones(graph.num_edges)
            return torch.sparse_coo_tensor(ends, ones, shape, device=ctx, check_invariants=False)
        import scipy.sparse

        values = torch.ones_like(ends[0], device="cpu").numpy()
        if scipy_fmt != "csr":
            return scipy.sparse.coo_matrix((values, ends.cpu().numpy()), shape).asformat(scipy_fmt)
        offsets, columns, _ = self.adj_tensors("csc" if transpose else "csr", etype)
        lists = (ids.cpu().numpy() for ids in (columns, offsets))
        return scipy.sparse.csr_matrix((values, *lists), shape, copy=True)

    def node_attr_schemes(self, ntype: str | None = None) -> dict[str, Scheme]:
        return self._frames[self._place(ntype)].schemes

    def edge_attr_schemes(self, etype: Any = None) -> dict[str, Scheme]:
        return self._frames[self._edge_place(etype)].schemes

    def set_n_initializer(
        self, initializer: Initializer, field: str | None = None, ntype: str | None = None
    ) -> None:
        self._frames[self._place(ntype)].set_initializer(initializer, field)

    def set_e_initializer(
        self, initializer: Initializer, field: str | None = None, etype: Any = None
    ) -> None:
        self._frames[self._edge_place(etype)].set_initializer(initializer, field)

    def __copy__(self: G) -> G:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def clone(self: G) -> G:
        """The same edges and tensors, in a graph whose features are set and deleted apart."""
        return self._with_frames(Frame.clone)

    local_var = clone

    @contextlib.contextmanager
    def local_scope(self) -> Iterator[None]:
        typed, sizes, frames = self._typed, self._sizes, self._frames
        saved = [(frame, frame._columns.copy(), frame._initializers) for frame in frames.values()]
        try:
            yield
        finally:
            for frame, columns, initializers in saved:
                frame._columns, frame._initializers = columns, initializers
            if self._typed is not typed:  # the old features fit only the old nodes and edges
                self._typed, self._sizes, self._frames = typed, sizes, frames

    def to(self: G, device: Any, non_blocking: bool = False) -> G:
        if device is None or torch.device(device) == self.device:
            return self
        typed = self._typed._mapped(lambda graph: retyped(graph, None, device))
        twin = self._with_frames(lambda frame: frame.to(typed.device, non_blocking))
        twin._typed, twin._sizes = typed, {at: s.to(typed.device) for at, s in self._sizes.items()}
        return twin

    def cpu(self: G) -> G:
        return self.to("cpu")

    def astype(self: G, idtype: torch.dtype | None) -> G:
        if idtype is None or idtype == self.idtype:
            return self
        twin = self.clone()
        twin._typed = self._typed._mapped(lambda graph: retyped(graph, idtype))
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
        (self._graph if len(self.etypes) == 1 else self._typed.flat).prepare()

    def materialize_data(self: G) -> G:
        for frame in self._frames.values():
            frame._columns = dict(frame)
        return self

    def is_pinned(self) -> bool:
        return False

    def pin_memory_(self: G) -> G:
        """Sampling is done on the CPU, so no device reads the host's memory."""
        return self

    unpin_memory_ = pin_memory_

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _PICKLE_VERSION,
            "graph": self._typed,
            "sizes": list(map(self._sizes.get, self._frames)),
            "frames": [(dict(frame), frame._initializers) for frame in self._frames.values()],
            "attributes": {
                name: value for name, value in vars(self).items() if name not in _FIELDS
            },
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.get("version") if isinstance(state, dict) else None
        if version == 1:
            state = _from_format_1(state, self.is_block)
        elif version != _PICKLE_VERSION:
            raise DGLError(
                f"this graph was pickled in format {version}, and this release of edgewise reads "
                f"up to format {_PICKLE_VERSION}: upgrade edgewise, or pass it through save_graphs"
            )
        vars(self).update(vars(self._of(state["graph"])), **state["attributes"])
        sizes = zip(self._frames, state["sizes"], strict=True)
        self._sizes = {place: counts for place, counts in sizes if counts is not None}
        for frame, stored in zip(self._frames.values(), state["frames"], strict=True):
            frame._columns, frame._initializers = dict(stored[0]), stored[1]

    # Last, for in a class's body these hide the built-in types.
    def long(self: G) -> G:
        return self.astype(torch.int64)

    def int(self: G) -> G:
        return self.astype(torch.int32)
