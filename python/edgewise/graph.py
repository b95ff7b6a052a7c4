"""The graph: an immutable edge list, and the layouts that operators walk."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from edgewise import _C, _adjacency, _arrays, _derived, _devices, _tracing
from edgewise._adjacency import NativeStorage, Storage, TensorStorage
from edgewise._arrays import DST, EDGE, SRC, Ids, as_count, as_ids, on_host

__all__ = ["Graph", "batch", "unbatch"]

_PICKLE_VERSION = 1


def side_of(name: str, value: str) -> int:
    if value == "dst":
        return DST
    if value == "src":
        return SRC
    raise ValueError(f"{name} must be 'src' or 'dst', got {value!r}")


def _count_or_infer(name: str, count: int | None, *lists: Tensor) -> int:
    if count is None:
        count = max(0, *(_tracing.count_from(ids, name) for ids in lists))
    return as_count(name, count)


def _copy_of(storage: Storage, device: torch.device) -> NativeStorage:
    """On the way up from the host, nothing waits."""
    ends, counts = storage.arrays("ends"), storage.counts()
    if not (ends[SRC].is_cpu and counts[EDGE] and _devices.find(device)):
        return NativeStorage(_arrays.create(*(e.to(device) for e in ends), *counts[:EDGE]), device)
    degrees = (storage.degrees(side, ends[SRC].device) for side in (SRC, DST))
    surveys = [
        _arrays.Survey(int(own.max()), int(own.count_nonzero()), bool((ids.diff() >= 0).all()))
        for own, ids in zip(degrees, ends, strict=True)
    ]
    return _derived.trusted([end.to(device, non_blocking=True) for end in ends], counts, surveys)


class Graph:
    """The directed edges `src[i] -> dst[i]`, which may repeat and may be loops.

    Give `num_nodes`, or `num_src` and `num_dst` for a bipartite graph. A count that is left out is
    one more than the largest id. The ids are checked and copied. Edge `i` keeps the id `i`, so edge
    tensors stay in the order given here. Threads may share a graph.
    """

    _storage: Storage
    _idtype = torch.int64
    _device = torch.device("cpu")
    _bipartite = False
    # Whether the sides were renumbered apart, so that destination i need not be source i.
    _renumbered = False
    # For a batch, [parts, 3]: each part's sources, destinations and edges.
    _parts: Tensor | None = None

    def __init__(
        self,
        src: Ids,
        dst: Ids,
        num_nodes: int | None = None,
        *,
        num_src: int | None = None,
        num_dst: int | None = None,
    ) -> None:
        src, dst = as_ids("src", src), as_ids("dst", dst)
        if num_src is None and num_dst is None:
            num_src = num_dst = _count_or_infer("num_nodes", num_nodes, src, dst)
        elif num_nodes is None:
            num_src = _count_or_infer("num_src", num_src, src)
            num_dst = _count_or_infer("num_dst", num_dst, dst)
            self._bipartite = True
        else:
            raise ValueError("give num_nodes, or num_src and num_dst, but not both")
        self._idtype, self._device = src.dtype, src.device
        self._storage = _adjacency.from_edges(src, dst, num_src, num_dst)

    @classmethod
    def from_csr(cls, offsets: Ids, columns: Ids, num_dst: int | None = None) -> Graph:
        """Source `r` has edges to `columns[offsets[r]:offsets[r + 1]]`.

        With `num_dst` the graph is bipartite; without, it has one node for each row.
        """
        offsets, columns = as_ids("offsets", offsets), as_ids("columns", columns)
        count = max(offsets.numel() - 1, 0) if num_dst is None else as_count("num_dst", num_dst)
        storage = NativeStorage(_arrays.create_from_csr(offsets, columns, count), columns.device)
        return cls._over(
            storage, idtype=columns.dtype, device=columns.device, bipartite=num_dst is not None
        )

    @property
    def num_src(self) -> int:
        return self._storage.count(SRC)

    @property
    def num_dst(self) -> int:
        return self._storage.count(DST)

    @property
    def num_edges(self) -> int:
        return self._storage.count(EDGE)

    @property
    def num_nodes(self) -> int:
        """The number of nodes of a graph whose sources and destinations are equally many."""
        if self.num_src != self.num_dst:
            raise ValueError(
                f"a graph with {self.num_src} sources and {self.num_dst} destinations has no one "
                "num_nodes: use num_src or num_dst"
            )
        return self.num_dst

    @property
    def is_bipartite(self) -> bool:
        """Whether sources and destinations were declared as separate sets of nodes."""
        return self._bipartite

    @property
    def idtype(self) -> torch.dtype:
        """The dtype of the ids that this graph returns: that of the ids it was made from."""
        return self._idtype

    @property
    def device(self) -> torch.device:
        """Where the ids that this graph returns are. Operators take tensors on any device."""
        return self._device

    def to(self, device: torch.device | str) -> Graph:
        """To or from a GPU this is a copy, so that its memory there goes when it does."""
        device, storage = _devices.with_index(torch.device(device)), self._storage
        if _tracing.is_tracing() or not storage.handle:
            return self._replace(device=device)
        resident = _devices.find(device)
        if resident is not _devices.find(self._device):
            with _derived.unseen():
                copied = _copy_of(storage, device if resident else torch.device("cpu"))
            copied._device = device
            storage = copied.prepared() if self._is_prepared() else copied
        return self._replace(device=device, storage=storage)

    def prepare(self, *, reorder: bool = False) -> Graph:
        """Build every layout now, as `torch.compile` and `torch.export` need. Returns the graph.

        `reorder` also looks now for a cache-friendly order of rows, which a graph otherwise does
        by itself after enough use. No result changes by a bit.
        """
        self._storage = self._storage.prepared()
        if reorder and not _devices.find(self._device):
            self._ask("reorder")
        return self

    def edges(self) -> tuple[Tensor, Tensor]:
        """The sources and the destinations, in the order of the edge ids."""
        src, dst = self._storage.arrays("ends")
        return self._give(src), self._give(dst)

    def csr(self) -> tuple[Tensor, Tensor, Tensor]:
        """Offsets by source, destinations, and edge ids, which ascend within each row."""
        offsets, columns, edge_ids = map(self._give, self._storage.arrays("csr"))
        return offsets, columns, edge_ids

    def csc(self) -> tuple[Tensor, Tensor, Tensor]:
        """The transpose of `csr`: offsets by destination, sources, and edge ids."""
        offsets, columns, edge_ids = map(self._give, self._storage.arrays("csc"))
        return offsets, columns, edge_ids

    def in_degrees(self) -> Tensor:
        return self._storage.degrees(DST, self._device).to(self._idtype)

    def out_degrees(self) -> Tensor:
        return self._storage.degrees(SRC, self._device).to(self._idtype)

    def in_edges(self, nodes: Ids) -> Tensor:
        """The ids of the edges into each of `nodes` in turn."""
        return self._ask("incident_edges", DST, nodes=nodes)[0]

    def out_edges(self, nodes: Ids) -> Tensor:
        """The ids of the edges out of each of `nodes` in turn."""
        return self._ask("incident_edges", SRC, nodes=nodes)[0]

    def edge_ids(self, src: Ids, dst: Ids) -> Tensor:
        """For each pair, the lowest id of an edge `src[i] -> dst[i]`, or -1 if there is none."""
        return self._ask("find_edges", src=src, dst=dst)[0]

    def edges_between(self, src: Ids, dst: Ids) -> Tensor:
        """The ids of all edges `src[i] -> dst[i]`, pair by pair."""
        return self._ask("edges_between", src=src, dst=dst)[0]

    def sort(self, by: Literal["src", "dst"] = "src") -> tuple[Graph, Tensor]:
        """The edges sorted by one end, then the other, then id; and each one's old id."""
        graph, (edge_ids,) = self._derive("sort", side_of("by", by))
        graph._parts = self._parts
        return graph, edge_ids

    def coalesce(self) -> tuple[Graph, Tensor]:
        """One edge for each distinct pair, sorted; and for each old edge its new id."""
        graph, (merged_into,) = self._derive("coalesce")
        return self._keep_parts(graph), merged_into

    def slice(self, nodes: Ids, by: Literal["src", "dst"] = "dst") -> tuple[Graph, Tensor]:
        """The bipartite graph whose node `i` of one side is `nodes[i]`; and the edges' old ids."""
        graph, (edge_ids,) = self._derive("slice", side_of("by", by), nodes=nodes)
        graph._bipartite = graph._renumbered = True
        return graph, edge_ids

    def subgraph(self, nodes: Ids, dst_nodes: Ids | None = None) -> tuple[Graph, Tensor]:
        """The edges among `nodes`, which are numbered as listed; and the edges' old ids.

        With `dst_nodes`, the bipartite graph of the edges from `nodes` to those.
        """
        if dst_nodes is None and self.num_src != self.num_dst:
            raise ValueError(
                f"a graph with {self.num_src} sources and {self.num_dst} destinations needs "
                "dst_nodes beside nodes"
            )
        others = nodes if dst_nodes is None else dst_nodes
        lists = as_ids("nodes", nodes), as_ids("dst_nodes", others)
        flat = all(ids.dim() == 1 for ids in lists)
        if flat and (found := self._on_device(_derived.Edges.subgraph, *lists)):
            graph, edge_ids = self._beside(found[0]), self._give(found[1])
        else:
            graph, (edge_ids,) = self._derive("subgraph", nodes=nodes, dst_nodes=others)
        if dst_nodes is not None:
            graph._bipartite = graph._renumbered = True
        return graph, edge_ids

    def edge_subgraph(self, edges: Ids) -> Graph:
        """The listed edges, in that order, on the same nodes."""
        listed = as_ids("edges", edges)
        if listed.dim() == 1 and (found := self._on_device(_derived.Edges.edge_subgraph, listed)):
            return self._beside(found)
        return self._derive("edge_subgraph", edges=edges)[0]

    def reverse(self) -> Graph:
        """Every edge turned round, with the same id."""
        found = self._on_device(_derived.Edges.reverse)
        graph = self._beside(found) if found else self._derive("reverse")[0]
        if self._parts is not None:
            graph._parts = self._parts[:, [DST, SRC, EDGE]]
        return graph

    def add_self_loops(self) -> Graph:
        """With an edge `i -> i` appended for every node, whether or not it has one already."""
        fits = self.num_src == self.num_dst <= _arrays.MAX_COUNT - self.num_edges
        found = fits and self._with_square_parts()._on_device(_derived.Edges.add_self_loops)
        graph = (
            self._beside(found) if found else self._with_square_parts()._derive("add_self_loops")[0]
        )
        sizes = self._parts
        return self._keep_parts(graph, None if sizes is None else sizes[:, EDGE] + sizes[:, DST])

    def remove_self_loops(self) -> tuple[Graph, Tensor]:
        """Without the edges `i -> i`; and the remaining edges' old ids."""
        nodes = self._with_square_parts()._part_sizes()[:, DST]
        square = self.num_src == self.num_dst
        if square and (found := self._on_device(_derived.Edges.remove_self_loops, nodes)):
            return self._keep_parts(self._beside(found[0]), found[2]), self._give(found[1])
        graph, (edge_ids,) = self._derive("remove_self_loops")
        return self._keep_parts(graph), edge_ids

    def batch_num_nodes(self) -> Tensor:
        """The nodes (for bipartite parts, the destinations) of each graph in a batch."""
        return self._part_sizes()[:, DST].to(self._device, self._idtype, copy=True)

    def batch_num_edges(self) -> Tensor:
        """The edges of each graph in a batch, as the lengths of segments of an edge tensor."""
        if (
            self._parts is not None
            and not _tracing.is_tracing()
            and self._order_by_part() is not None
        ):
            raise ValueError(
                "this batch's edges are not grouped by graph, for self-loops were added to it: "
                "add them before batching, or sort() it"
            )
        return self._part_sizes()[:, EDGE].to(self._device, self._idtype, copy=True)

    def __repr__(self) -> str:
        if self._bipartite:
            nodes = f"num_src={self.num_src}, num_dst={self.num_dst}"
        else:
            nodes = f"num_nodes={self.num_dst}"
        return f"Graph({nodes}, num_edges={self.num_edges})"

    def __copy__(self) -> Graph:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _PICKLE_VERSION,
            "src": self._storage.end(SRC),
            "dst": self._storage.end(DST),
            "num_src": self.num_src,
            "num_dst": self.num_dst,
            "parts": self._parts,
            "prepared": self._is_prepared(),
            "traits": self._traits(),
            # A tensor, so that torch.load's map_location moves it.
            "place": torch.empty(0, device=self._device),
            "attributes": {name: value for name, value in vars(self).items() if name[0] != "_"},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _PICKLE_VERSION:
            raise ValueError(
                f"this graph was saved in format {state['version']}, and this release of edgewise "
                f"reads format {_PICKLE_VERSION}: upgrade edgewise"
            )
        src, dst = (as_ids(end, state[end]).cpu() for end in ("src", "dst"))
        self._parts = None if state["parts"] is None else as_ids("parts", state["parts"]).cpu()
        self._set_traits(state["traits"])
        if state["place"] is not None:
            self._device = state["place"].device
        made = _C.graph_create(src, dst, state["num_src"], state["num_dst"])
        self._storage = NativeStorage(made, self._device)
        vars(self).update(state["attributes"])
        if state["prepared"]:
            self.prepare()

    @classmethod
    def _over(cls, storage: Storage, **fields: Any) -> Graph:
        """`fields` are the private ones above, without their underscores."""
        graph = cls.__new__(cls)
        graph._storage = storage
        for name, value in fields.items():
            setattr(graph, f"_{name}", value)
        return graph

    def _replace(self, **fields: Any) -> Graph:
        graph = copy.copy(self)
        for name, value in fields.items():
            setattr(graph, f"_{name}", value)
        return graph

    def _is_prepared(self) -> bool:
        return isinstance(self._storage, TensorStorage)

    def _traits(self) -> list[Any]:
        return [self._idtype is torch.int32, self._bipartite, self._renumbered, str(self._device)]

    def _set_traits(self, traits: Sequence[Any]) -> None:
        self._idtype = torch.int32 if traits[0] else torch.int64
        self._bipartite, self._renumbered = traits[1:3]
        self._device = torch.device(traits[3])

    def _prepared(self) -> list[Tensor]:
        if not self._is_prepared() and torch.compiler.is_dynamo_compiling():
            raise RuntimeError("call prepare() on a graph before it goes into torch.compile")
        if not self._is_prepared():
            self.prepare()
        return self._storage.prepared().tensors

    def _order_by_part(self) -> Tensor | None:
        """The edges part by part, if they are not so already: loops added to a batch come last."""
        dst = self._storage.arrays("ends")[DST]
        part = torch.bucketize(dst, self._part_sizes()[:, DST].cumsum(0).to(dst.device), right=True)
        return part.argsort(stable=True) if bool((part.diff() < 0).any()) else None

    def _part_sizes(self) -> Tensor:
        if self._parts is not None:
            return self._parts
        return torch.tensor([[self.num_src, self.num_dst, self.num_edges]], device="cpu")

    def _with_square_parts(self) -> Graph:
        if self._parts is not None and not torch.equal(self._parts[:, SRC], self._parts[:, DST]):
            raise ValueError(
                "self-loops need as many sources as destinations in each graph of a batch"
            )
        return self

    def _keep_parts(self, graph: Graph, edges: Tensor | None = None) -> Graph:
        """`graph` has this one's nodes, so it is a batch of the same parts, with other `edges`."""
        if self._parts is not None:
            bounds = torch.nn.functional.pad(self._parts[:, DST].cumsum(0), (1, 0))
            graph._parts = self._parts.clone()
            graph._parts[:, EDGE] = (
                graph._ask("layout", DST)[0].cpu()[bounds].diff() if edges is None else edges
            )
        return graph

    def _on_device(self, derive: Callable[..., Any], *args: Any) -> Any:
        """None if it has to be done on the host."""
        if self._device.type not in _devices.ADAPTERS or _tracing.is_tracing():
            return None
        with _derived.unseen():
            edges = _derived.edges_of(self._storage, self._device)
            return edges and derive(edges, *map(_tracing.unwrapped, args))

    def _give(self, ids: Tensor) -> Tensor:
        """Ids for the user: never the graph's own memory, which is all int32."""
        return ids.to(self._device, self._idtype, copy=ids.dtype is torch.int32)

    def _call(self, name: str, side: int, lists: dict[str, Ids]) -> tuple[Any, list[Tensor]]:
        x, y, *_ = *(on_host(as_ids(label, ids)) for label, ids in lists.items()), None, None
        made, results = _C.graph_call(name, self._storage.native(), side, x, y)
        return made, [self._give(_arrays.view(ids)) for ids in results]

    def _ask(self, name: str, side: int = SRC, **lists: Ids) -> list[Tensor]:
        return self._call(name, side, lists)[1]

    def _derive(self, name: str, side: int = SRC, **lists: Ids) -> tuple[Graph, list[Tensor]]:
        made, results = self._call(name, side, lists)
        return self._sibling(made), results

    def _sibling(self, made: _C._Made) -> Graph:
        return self._beside(NativeStorage(made, self._device))

    def _beside(self, storage: Storage) -> Graph:
        graph = Graph._over(storage)
        graph._idtype, graph._device = self._idtype, self._device
        graph._bipartite, graph._renumbered = self._bipartite, self._renumbered
        return graph


def expect_graph(graph: object) -> None:
    if not isinstance(graph, Graph):
        raise TypeError(f"the graph must be an edgewise.Graph, got {type(graph).__name__}")


def _batch_on(device: torch.device, graphs: list[Graph]) -> NativeStorage | None:
    found = None if _tracing.is_tracing() else _devices.find(device)
    if found is None or not all(g._device == device and g._storage.handle for g in graphs):
        return None
    with _derived.unseen():
        return _derived.batch([_derived.Edges(graph._storage, found) for graph in graphs])


def batch(graphs: Iterable[Graph]) -> Graph:
    """The disjoint union, with nodes and edges numbered graph after graph."""
    try:
        members = iter(graphs)
    except TypeError:
        raise TypeError(f"graphs must be a list of Graphs, got {type(graphs).__name__}") from None
    graphs = list(members)
    if not graphs:
        raise ValueError("graphs must hold at least one graph, got none")
    for position, graph in enumerate(graphs):
        if not isinstance(graph, Graph):
            raise TypeError(f"graphs[{position}] must be a Graph, got {type(graph).__name__}")
    first = graphs[0]
    there = _batch_on(first._device, graphs)
    whole = (
        first._beside(there)
        if there
        else first._sibling(_C.graph_batch(*[graph._storage.native() for graph in graphs]))
    )
    whole._bipartite = any(graph._bipartite for graph in graphs)
    whole._renumbered = any(g._renumbered or g.num_src != g.num_dst for g in graphs)
    if all(graph._parts is None for graph in graphs):
        whole._parts = torch.tensor([graph._storage.counts() for graph in graphs], device="cpu")
    else:
        whole._parts = torch.cat([graph._part_sizes() for graph in graphs])
    return whole


def unbatch(graph: Graph) -> list[Graph]:
    """The graphs of a batch. Each keeps its edges in their order."""
    expect_graph(graph)
    sizes = graph._part_sizes().contiguous()
    order = graph._order_by_part()
    if order is not None:
        graph = graph.edge_subgraph(order)
    return [graph._sibling(made) for made in _C.graph_unbatch(graph._storage.native(), sizes)]
