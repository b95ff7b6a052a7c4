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
        src, dst = (end.to(device) for end in ends)
        return NativeStorage(_arrays.create(src, dst, *counts[:EDGE]), device)
    degrees = (storage.degrees(side, ends[SRC].device) for side in (SRC, DST))
    surveys = [
        _arrays.Survey(int(own.max()), int(own.count_nonzero()), bool((ids.diff() >= 0).all()))
        for own, ids in zip(degrees, ends, strict=True)
    ]
    return _derived.trusted([end.to(device, non_blocking=True) for end in ends], counts, surveys)


class Graph:
    """A directed graph, made from a list of edges. It never changes.

    Edge `i` goes from the source `src[i]` to the destination `dst[i]`. Edges may repeat and may be
    loops. Edge `i` keeps the id `i`, so edge tensors stay in the order given here.

    Give `num_nodes` for a graph with one set of nodes. Give `num_src` and `num_dst` instead for a
    bipartite graph, whose sources and destinations are two sets, each numbered from 0.

    Ids may be int32 or int64 tensors, NumPy arrays or sequences. They are checked and copied. The
    ids that the graph returns are fresh tensors, with the dtype and device of `src`. Threads may
    share a graph. A graph can be pickled, and saved with `torch.save`.

    Args:
        src: The source of each edge, `[edges]`.
        dst: The destination of each edge, `[edges]`.
        num_nodes: The number of nodes. By default it is one more than the largest id.
        num_src: The number of sources of a bipartite graph. If only `num_dst` is given, it is one
            more than the largest id in `src`.
        num_dst: The number of destinations of a bipartite graph. If only `num_src` is given, it is
            one more than the largest id in `dst`.

    Raises:
        ValueError: If an id is out of range, or if `num_nodes` comes with `num_src` or `num_dst`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [2, 2, 0, 1], num_nodes=3)
        >>> g.in_degrees()
        tensor([1, 1, 2])
        >>> ew.Graph([0, 3, 4], [0, 0, 1], num_src=5, num_dst=2)
        Graph(num_src=5, num_dst=2, num_edges=3)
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
        """Makes a graph from compressed sparse rows (CSR), with a row for each source.

        Source `r` has edges to `columns[offsets[r]:offsets[r + 1]]`.

        Args:
            offsets: Where each row starts in `columns`, and where the last one ends,
                `[sources + 1]`.
            columns: The destination of each edge, row after row, `[edges]`.
            num_dst: The number of destinations, which makes the graph bipartite. By default the
                graph has one set of nodes, with a node for each row.

        Returns:
            The graph. An edge's id is its position in `columns`. The ids that the graph returns
            have the dtype and device of `columns`.

        Examples:
            >>> ew.Graph.from_csr([0, 2, 3, 3], [1, 2, 0]).edges()
            (tensor([0, 0, 1]), tensor([1, 2, 0]))
        """
        offsets, columns = as_ids("offsets", offsets), as_ids("columns", columns)
        count = max(offsets.numel() - 1, 0) if num_dst is None else as_count("num_dst", num_dst)
        storage = NativeStorage(_arrays.create_from_csr(offsets, columns, count), columns.device)
        return cls._over(
            storage, idtype=columns.dtype, device=columns.device, bipartite=num_dst is not None
        )

    @property
    def num_src(self) -> int:
        """The number of source nodes. With one set of nodes, this is `num_nodes`."""
        return self._storage.count(SRC)

    @property
    def num_dst(self) -> int:
        """The number of destination nodes. With one set of nodes, this is `num_nodes`."""
        return self._storage.count(DST)

    @property
    def num_edges(self) -> int:
        """The number of edges. An edge that repeats counts each time."""
        return self._storage.count(EDGE)

    @property
    def num_nodes(self) -> int:
        """The number of nodes.

        Raises:
            ValueError: If the numbers of sources and destinations differ. Use `num_src` or
                `num_dst` then.
        """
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
        """The dtype of the ids that this graph returns.

        It is that of the ids that the graph was made from: `torch.int32` or `torch.int64`.
        """
        return self._idtype

    @property
    def device(self) -> torch.device:
        """The device of the ids that this graph returns.

        Operators take tensors on any device, whatever this one is.
        """
        return self._device

    def to(self, device: torch.device | str) -> Graph:
        """Gives the same graph on another device.

        A move to or from a GPU makes a copy. So the memory on the GPU is freed when the graph that
        is there is deleted.

        Args:
            device: The device, such as `"cpu"` or `"cuda"`.

        Returns:
            A graph with the same edges, which returns its ids on `device`.
        """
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
        """Builds the graph's layouts now, as `torch.compile` and `torch.export` need.

        A layout holds the edges grouped by source, or by destination. Operators walk these groups.
        Without this call, each layout is built when it is first needed.

        Args:
            reorder: Whether to look now, too, for an order of visiting the nodes that suits the
                CPU's caches. A graph otherwise does that by itself after enough use. No result
                changes by a single bit. This does nothing for a graph on a GPU.

        Returns:
            This same graph.
        """
        self._storage = self._storage.prepared()
        if reorder and not _devices.find(self._device):
            self._ask("reorder")
        return self

    def edges(self) -> tuple[Tensor, Tensor]:
        """Gives the two ends of every edge.

        Returns:
            The sources and the destinations, each `[edges]`, in the order of the edge ids.
        """
        src, dst = self._storage.arrays("ends")
        return self._give(src), self._give(dst)

    def csr(self) -> tuple[Tensor, Tensor, Tensor]:
        """Gives the edges grouped by source, as compressed sparse rows (CSR).

        Returns:
            The offsets, `[num_src + 1]`; the destinations, `[edges]`; and the edge ids, `[edges]`.
            The edges of source `r` are at `offsets[r]:offsets[r + 1]` in the other two tensors.
            Their ids ascend.
        """
        offsets, columns, edge_ids = map(self._give, self._storage.arrays("csr"))
        return offsets, columns, edge_ids

    def csc(self) -> tuple[Tensor, Tensor, Tensor]:
        """Gives the edges grouped by destination, as compressed sparse columns (CSC).

        This is the transpose of `csr`.

        Returns:
            The offsets, `[num_dst + 1]`; the sources, `[edges]`; and the edge ids, `[edges]`. The
            edges of destination `c` are at `offsets[c]:offsets[c + 1]` in the other two tensors.
            Their ids ascend.
        """
        offsets, columns, edge_ids = map(self._give, self._storage.arrays("csc"))
        return offsets, columns, edge_ids

    def in_degrees(self) -> Tensor:
        """Counts the edges into each destination.

        Returns:
            The counts, `[num_dst]`.
        """
        return self._storage.degrees(DST, self._device).to(self._idtype)

    def out_degrees(self) -> Tensor:
        """Counts the edges out of each source.

        Returns:
            The counts, `[num_src]`.
        """
        return self._storage.degrees(SRC, self._device).to(self._idtype)

    def in_edges(self, nodes: Ids) -> Tensor:
        """Finds the edges into some nodes.

        Args:
            nodes: The destinations, `[listed]`.

        Returns:
            The edge ids, `[found]`. Those into `nodes[0]` come first, then those into `nodes[1]`,
            and so on.
        """
        return self._ask("incident_edges", DST, nodes=nodes)[0]

    def out_edges(self, nodes: Ids) -> Tensor:
        """Finds the edges out of some nodes.

        Args:
            nodes: The sources, `[listed]`.

        Returns:
            The edge ids, `[found]`. Those out of `nodes[0]` come first, then those out of
            `nodes[1]`, and so on.
        """
        return self._ask("incident_edges", SRC, nodes=nodes)[0]

    def edge_ids(self, src: Ids, dst: Ids) -> Tensor:
        """Finds one edge for each pair of nodes.

        Args:
            src: The source of each pair, `[pairs]`.
            dst: The destination of each pair, `[pairs]`.

        Returns:
            For each pair, the lowest id of an edge `src[i] -> dst[i]`, or -1 if there is none,
            `[pairs]`.
        """
        return self._ask("find_edges", src=src, dst=dst)[0]

    def edges_between(self, src: Ids, dst: Ids) -> Tensor:
        """Finds every edge for each pair of nodes.

        Args:
            src: The source of each pair, `[pairs]`.
            dst: The destination of each pair, `[pairs]`.

        Returns:
            The ids of all edges `src[i] -> dst[i]`, pair after pair, `[found]`. A pair with no edge
            adds nothing.
        """
        return self._ask("edges_between", src=src, dst=dst)[0]

    def sort(self, by: Literal["src", "dst"] = "src") -> tuple[Graph, Tensor]:
        """Sorts the edges by one end, then by the other, and then by id.

        A batch stays a batch of the same graphs.

        Args:
            by: The end to sort by first, `"src"` or `"dst"`.

        Returns:
            The sorted graph, and the id that each of its edges has in this graph, `[edges]`. Index
            an edge tensor with those ids to put it in the new order.
        """
        graph, (edge_ids,) = self._derive("sort", side_of("by", by))
        graph._parts = self._parts
        return graph, edge_ids

    def coalesce(self) -> tuple[Graph, Tensor]:
        """Merges the edges that have the same source and the same destination.

        A batch stays a batch.

        Returns:
            The new graph, and the new id of each edge of this graph, `[edges]`. The new graph has
            one edge for each distinct pair, sorted by source and then by destination. Give the ids
            to `ew.ops.scatter` as its index, to merge edge features.

        Examples:
            >>> merged, new_ids = ew.Graph([1, 0, 1], [0, 1, 0]).coalesce()
            >>> merged.num_edges, new_ids
            (2, tensor([1, 0, 1]))
        """
        graph, (merged_into,) = self._derive("coalesce")
        return self._keep_parts(graph), merged_into

    def slice(self, nodes: Ids, by: Literal["src", "dst"] = "dst") -> tuple[Graph, Tensor]:
        """Keeps some nodes of one side, with all their edges.

        Node `i` of that side is then `nodes[i]`. The other side keeps all its nodes and their ids.

        Args:
            nodes: The nodes to keep, `[listed]`.
            by: Their side. With `"dst"` they keep their in-edges, and with `"src"` their out-edges.

        Returns:
            A bipartite graph, and the id that each of its edges has in this graph, `[kept]`.
        """
        graph, (edge_ids,) = self._derive("slice", side_of("by", by), nodes=nodes)
        graph._bipartite = graph._renumbered = True
        return graph, edge_ids

    def subgraph(self, nodes: Ids, dst_nodes: Ids | None = None) -> tuple[Graph, Tensor]:
        """Keeps some nodes, and the edges among them.

        The nodes are numbered as listed, so node `i` of the result is `nodes[i]`. The edges keep
        their order.

        Args:
            nodes: The nodes to keep, each at most once, `[listed]`. With `dst_nodes`, these are
                only the sources.
            dst_nodes: The destinations to keep, each at most once, `[destinations]`. The result is
                then the bipartite graph of the edges from `nodes` to these. They must be given if
                this graph's numbers of sources and destinations differ.

        Returns:
            The subgraph, and the id that each of its edges has in this graph, `[kept]`.

        Examples:
            >>> part, old_ids = ew.Graph([0, 1, 2], [1, 2, 0]).subgraph([2, 1])
            >>> part.edges(), old_ids
            ((tensor([1]), tensor([0])), tensor([1]))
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
        """Keeps some edges, and all the nodes.

        Args:
            edges: The ids of the edges to keep, `[listed]`.

        Returns:
            A graph on the same nodes, whose edge `i` is the edge `edges[i]` of this one.
        """
        listed = as_ids("edges", edges)
        if listed.dim() == 1 and (found := self._on_device(_derived.Edges.edge_subgraph, listed)):
            return self._beside(found)
        return self._derive("edge_subgraph", edges=edges)[0]

    def reverse(self) -> Graph:
        """Turns every edge round.

        A batch stays a batch.

        Returns:
            A graph whose sources are this one's destinations, and the other way round. Each edge
            keeps its id.
        """
        found = self._on_device(_derived.Edges.reverse)
        graph = self._beside(found) if found else self._derive("reverse")[0]
        if self._parts is not None:
            graph._parts = self._parts[:, [DST, SRC, EDGE]]
        return graph

    def add_self_loops(self) -> Graph:
        """Adds an edge `i -> i` for every node, whether or not it has one already.

        A batch stays a batch. Its new loops come after all its other edges, so sort it before you
        call `batch_num_edges`.

        Returns:
            A graph with this one's edges, and then the loops. The loop of node `i` has the id
            `num_edges + i`.

        Raises:
            ValueError: If the numbers of sources and destinations differ, here or in any graph of a
                batch.
        """
        self._with_square_parts()
        fits = self.num_src == self.num_dst <= _arrays.MAX_COUNT - self.num_edges
        found = fits and self._on_device(_derived.Edges.add_self_loops)
        graph = self._beside(found) if found else self._derive("add_self_loops")[0]
        sizes = self._parts
        return self._keep_parts(graph, None if sizes is None else sizes[:, EDGE] + sizes[:, DST])

    def remove_self_loops(self) -> tuple[Graph, Tensor]:
        """Removes every edge `i -> i`.

        A batch stays a batch.

        Returns:
            The graph without loops, and the id that each of its edges has in this graph, `[kept]`.

        Raises:
            ValueError: If the numbers of sources and destinations differ, here or in any graph of a
                batch.
        """
        nodes = self._with_square_parts()._part_sizes()[:, DST]
        square = self.num_src == self.num_dst
        if square and (found := self._on_device(_derived.Edges.remove_self_loops, nodes)):
            return self._keep_parts(self._beside(found[0]), found[2]), self._give(found[1])
        graph, (edge_ids,) = self._derive("remove_self_loops")
        return self._keep_parts(graph), edge_ids

    def batch_num_nodes(self) -> Tensor:
        """Counts the nodes of each graph in a batch that `ew.batch` made.

        For bipartite graphs it counts the destinations.

        Returns:
            The counts, `[graphs]`. A graph that is not a batch counts as a batch of one.
        """
        return self._part_sizes()[:, DST].to(self._device, self._idtype, copy=True)

    def batch_num_edges(self) -> Tensor:
        """Counts the edges of each graph in a batch that `ew.batch` made.

        Each graph's edges lie together, so the counts are the lengths of the segments of an edge
        tensor.

        Returns:
            The counts, `[graphs]`. A graph that is not a batch counts as a batch of one.

        Raises:
            ValueError: If each graph's edges no longer lie together, because self-loops were added
                to the batch. Add them before batching, or call `sort` first.
        """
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
