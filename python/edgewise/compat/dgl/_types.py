"""The part of a DGLGraph that knows its types and how many it has of each."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise._schema import Relation, Schema
from edgewise.compat.dgl._ids import id_tensor
from edgewise.compat.dgl.base import DGLError, _as_dgl_error, is_all
from edgewise.graph import Graph
from edgewise.typed import TypedGraph

PLAIN: Relation = ("_N", "_E", "_N")
# A set of rows: SRC, DST or EDGE, and the number of a type. Only a block's nodes are ever at DST.
Place = tuple[int, int]


@functools.lru_cache(256)
def _shared(*fields: Any) -> Schema:
    return Schema(*fields)


def schema_of(
    src_types: Iterable[str], dst_types: Iterable[str] | None, relations: Iterable[Relation]
) -> Schema:
    """Graphs that have the same types share one, which makes them quick to compare."""
    fields = tuple(src_types), None if dst_types is None else tuple(dst_types), tuple(relations)
    return Schema(*fields) if torch.compiler.is_compiling() else _shared(*fields)


class Types:
    _typed: TypedGraph
    # How many rows each graph of a batch has. It is replaced, not changed.
    _sizes: Mapping[Place, Tensor] = {}
    is_block = False

    @property
    def _graph(self) -> Graph:
        return self._typed._relation_graph(self._relation(None))

    @property
    def idtype(self) -> torch.dtype:
        return self._typed.idtype

    @property
    def device(self) -> torch.device:
        return self._typed.device

    @property
    def is_unibipartite(self) -> bool:
        return self._typed._schema.bipartite or self._typed._schema.one_way is not None

    @property
    def is_homogeneous(self) -> bool:
        return not self._typed._schema.bipartite and self._typed._is_own_relation()

    @property
    def is_multigraph(self) -> bool:
        return any(graph.coalesce()[0].num_edges < graph.num_edges for graph in self._typed._each())

    @property
    def ntypes(self) -> list[str]:
        return list(map(self._name, self._node_places()))

    @property
    def srctypes(self) -> list[str]:
        return list(map(self._name, self._side_places(SRC)))

    @property
    def dsttypes(self) -> list[str]:
        return list(map(self._name, self._side_places(DST)))

    @property
    def etypes(self) -> list[str]:
        return [relation[1] for relation in self._typed._schema.relations]

    @property
    def canonical_etypes(self) -> list[Relation]:
        return self._typed.relations

    def to_canonical_etype(self, etype: Any) -> Relation:
        return self._typed._schema.relations[self._relation(etype)]

    @property
    def _etype2canonical(self) -> dict[str, Relation | tuple[()]]:
        """Empty for an edge type that several relations have."""
        names = self.etypes
        return {r[1]: r if names.count(r[1]) == 1 else () for r in self.canonical_etypes}

    def get_etype_id(self, etype: Any) -> int:
        return self._relation(etype)

    def get_ntype_id(self, ntype: str | None) -> int:
        return self._node_places().index(self._place(ntype))

    def get_ntype_id_from_src(self, ntype: str | None) -> int:
        return self._node_places().index(self._place(ntype, SRC))

    def get_ntype_id_from_dst(self, ntype: str | None) -> int:
        return self._node_places().index(self._place(ntype, DST))

    def metagraph(self) -> Any:
        import networkx

        types = networkx.MultiDiGraph()
        types.add_edges_from((src, dst, name, {}) for src, name, dst in self.canonical_etypes)
        return types

    def _name(self, place: Place) -> Any:
        return self._typed._schema.names(place[0])[place[1]]

    def _count(self, place: Place) -> int:
        return self._typed._counts[place[0]][place[1]]

    def _places(self, target: int) -> list[Place]:
        """Of every type, in the order of the flat graph."""
        own = SRC if target == DST and not self._typed._schema.bipartite else target
        return [(own, at) for at in range(len(self._typed._counts[target]))]

    def _node_places(self) -> list[Place]:
        return self._places(SRC) + (self._places(DST) if self._typed._schema.bipartite else [])

    def _side_places(self, side: int) -> list[Place]:
        schema = self._typed._schema
        if schema.bipartite or schema.one_way is None:
            return self._places(side)
        return [(SRC, at) for at in schema.one_way[side]]

    def _places_of(self, relation: int) -> tuple[Place, Place, Place]:
        """Its sources, destinations and edges."""
        schema = self._typed._schema
        src, dst = schema.ends[relation]
        return (SRC, src), (DST if schema.bipartite else SRC, dst), (EDGE, relation)

    def _place(self, ntype: str | None, side: int | None = None) -> Place:
        places = self._node_places() if side is None else self._side_places(side)
        if ntype is None and len(places) == 1:
            return places[0]
        for place in places:
            if self._name(place) == ntype:
                return place
        if side is None and self.is_unibipartite and str(ntype)[:4] in ("SRC/", "DST/"):
            return self._place(str(ntype)[4:], SRC if str(ntype)[0] == "S" else DST)
        names = list(map(self._name, places))
        if ntype is None:
            raise DGLError(f"name the node type, for this graph has several: {names}")
        raise DGLError(f"the node type must be one of {names}, got {ntype!r}")

    def _relation(self, etype: Any) -> int:
        if etype is not None:
            with _as_dgl_error:
                return self._typed._schema.relation(etype)
        if len(self._typed._schema.relations) > 1:
            raise DGLError(
                f"this needs one edge type, and the graph has {len(self.etypes)}: name it"
            )
        return 0

    def _edge_place(self, etype: Any) -> Place:
        return EDGE, self._relation(etype)

    def _by_place(self, given: Any, target: int) -> dict[Place, Any]:
        """From a dict by type, or from one value for a graph's only type."""
        named = given.items() if isinstance(given, Mapping) else [(None, given)]
        find = self._edge_place if target == EDGE else self._place
        return {find(key): value for key, value in named}

    def _by_name(self, values: Mapping[Place, Any], target: int) -> Any:
        """The inverse."""
        if len(self._typed._counts[target]) == 1:
            return next(iter(values.values()))
        return {self._name(place): value for place, value in values.items()}

    def _every(self, place: Place) -> Tensor:
        return torch.arange(self._count(place), dtype=self.idtype, device=self.device)

    def _ids(self, name: str, ids: Any, place: Place) -> Tensor:
        """Checked, as int64 on the graph's device."""
        if is_all(ids):
            return self._every(place).long()
        count, found = self._count(place), id_tensor(name, ids).to(self.device, torch.int64)
        outside = (found < 0) | (found >= count)
        if outside.any():
            of_type = "" if self.is_homogeneous else f" for {self._name(place)!r}"
            raise DGLError(
                f"{name} must hold ids in [0, {count}){of_type}, got {int(found[outside][0])}"
            )
        return found

    def num_nodes(self, ntype: str | None = None) -> int:
        return self._total(self._node_places(), ntype, None)

    def num_src_nodes(self, ntype: str | None = None) -> int:
        return self._total(self._side_places(SRC), ntype, SRC)

    def num_dst_nodes(self, ntype: str | None = None) -> int:
        return self._total(self._side_places(DST), ntype, DST)

    def _total(self, places: list[Place], ntype: str | None, side: int | None) -> int:
        return sum(map(self._count, places if ntype is None else [self._place(ntype, side)]))

    def num_edges(self, etype: Any = None) -> int:
        counts = self._typed._counts[EDGE]
        return sum(counts) if etype is None else counts[self._relation(etype)]

    number_of_nodes, number_of_edges = num_nodes, num_edges
    number_of_src_nodes, number_of_dst_nodes = num_src_nodes, num_dst_nodes

    @property
    def batch_size(self) -> int:
        return len(self._sizes[SRC, 0]) if (SRC, 0) in self._sizes else 1

    def batch_num_nodes(self, ntype: str | None = None) -> Tensor:
        return self._batch_sizes(self._place(ntype))

    def batch_num_edges(self, etype: Any = None) -> Tensor:
        return self._batch_sizes(self._edge_place(etype))

    def set_batch_num_nodes(self, val: Any) -> None:
        self._set_batch_sizes(val, SRC)

    def set_batch_num_edges(self, val: Any) -> None:
        self._set_batch_sizes(val, EDGE)

    def _batch_sizes(self, place: Place) -> Tensor:
        sizes = self._sizes.get(place)
        if sizes is None:
            sizes = torch.tensor([self._count(place)], device=self.device)
        return sizes.to(self.device, self.idtype)

    def _set_batch_sizes(self, val: Any, target: int) -> None:
        given = {at: id_tensor("val", sizes) for at, sizes in self._by_place(val, target).items()}
        self._sizes = {**self._sizes, **given}
