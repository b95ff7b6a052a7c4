"""To and from NetworkX, whose graphs are dicts and can only be read an item at a time."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise._arrays import EDGE, SRC
from edgewise._schema import Relation
from edgewise.compat.dgl._edge_data import from_data
from edgewise.compat.dgl._graph import DGLGraph, expect_no_block
from edgewise.compat.dgl._ids import id_tensor
from edgewise.compat.dgl._types import PLAIN
from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.frame import Frame

Names = Iterable[str] | None


def _stacked(values: list[Any]) -> Tensor:
    if values and isinstance(values[0], Tensor):
        return torch.stack(values)
    numpy = bool(values) and isinstance(values[0], np.ndarray)
    return torch.tensor(np.stack(values) if numpy else values)


def _fill(frame: Frame, names: Names, records: Sequence[dict[str, Any]]) -> None:
    for name in names or ():
        if any(name not in record for record in records):
            raise DGLError(f"some nodes or edges lack the attribute {name!r}")
        frame[name] = _stacked([record[name] for record in records]).to(frame.device)


def _convert(
    nx_graph: Any,
    relation: Relation,
    sides: Sequence[list[Any]],
    attrs: Sequence[Names],
    id_name: str | None,
    idtype: torch.dtype | None,
) -> DGLGraph:
    """`sides` has the sources and the destinations, and `attrs` their attributes and the edges'."""
    edges = list(nx_graph.edges(data=True))
    if id_name is not None:
        ids = [int(np.asarray(record.get(id_name, -1)).item()) for *_, record in edges]
        if sorted(ids) != list(range(len(edges))):
            raise DGLError(f"the edges' {id_name!r} must hold each id below {len(edges)} once")
        edges = [edges[at] for at in np.argsort(ids)]
    ends = []
    for side, nodes in enumerate(sides):
        place = {node: at for at, node in enumerate(nodes)}
        if any(edge[side] not in place for edge in edges):
            raise DGLError("every edge must lead from a node with bipartite=0 to one with 1")
        ends.append(id_tensor("nodes", [place[edge[side]] for edge in edges]))
    counts = dict(zip(relation[::2], map(len, sides), strict=True))
    g = DGLGraph._of(from_data({relation: tuple(ends)}, counts, None, idtype))
    records = [[nx_graph.nodes[node] for node in nodes] for nodes in sides]
    frames = [g._frames[place] for place in g._places_of(0)]
    for frame, names, of in zip(frames, attrs, [*records, [e[2] for e in edges]], strict=True):
        _fill(frame, names, of)
    return g


def from_networkx(
    nx_graph: Any,
    node_attrs: Names = None,
    edge_attrs: Names = None,
    edge_id_attr_name: str | None = None,
    idtype: torch.dtype | None = None,
    device: Any = None,
) -> DGLGraph:
    """Nodes are numbered in sorted order. An undirected edge becomes one in each direction."""
    if not nx_graph.is_directed():
        if edge_attrs is not None or edge_id_attr_name is not None:
            raise DGLError(
                "edge attributes and ids need a directed graph: call to_directed() first"
            )
        nx_graph = nx_graph.to_directed()
    nodes, attrs = sorted(nx_graph), (node_attrs, None, edge_attrs)
    return _convert(nx_graph, PLAIN, (nodes, nodes), attrs, edge_id_attr_name, idtype).to(device)


def bipartite_from_networkx(
    nx_graph: Any,
    utype: str,
    etype: str,
    vtype: str,
    u_attrs: Names = None,
    e_attrs: Names = None,
    v_attrs: Names = None,
    edge_id_attr_name: str | None = None,
    idtype: torch.dtype | None = None,
    device: Any = None,
) -> DGLGraph:
    """Each node's attribute "bipartite" is 0 for a source and 1 for a destination."""
    labels = dict(nx_graph.nodes(data="bipartite"))
    if not nx_graph.is_directed() or not set(labels.values()) <= {0, 1}:
        raise DGLError("the graph must be directed, with bipartite=0 or 1 on every node")
    sides = [sorted(node for node, label in labels.items() if label == side) for side in (0, 1)]
    relation, attrs = (utype, etype, vtype), (u_attrs, v_attrs, e_attrs)
    return _convert(nx_graph, relation, sides, attrs, edge_id_attr_name, idtype).to(device)


def _records(g: DGLGraph, target: int, names: Names, type_name: str) -> list[dict[str, Any]]:
    """One for each node or edge of the flat graph, with the features that its type has."""
    names, records = list(names or ()), []
    for place in g._places(target):
        frame = g._frames[place]
        columns = {name: frame[name] for name in names if g.is_homogeneous or name in frame}
        label = {} if g.is_homogeneous else {type_name: g._name(place)}
        records += [
            label | {name: rows[i] for name, rows in columns.items()} for i in range(frame.num_rows)
        ]
    return records


def to_networkx(
    g: DGLGraph,
    node_attrs: Names = None,
    edge_attrs: Names = None,
    ntype_attr: str = "ntype",
    etype_attr: str = "etype",
    eid_attr: str = "id",
) -> Any:
    """With several types, nodes and edges are numbered as by `to_homogeneous`."""
    import networkx

    ends = torch.stack(expect_no_block(g, "to_networkx")._typed.flat.edges(), 1).tolist()
    result = networkx.MultiDiGraph()
    result.add_nodes_from(enumerate(_records(g, SRC, node_attrs, ntype_attr)))
    result.add_edges_from(
        (*ends[edge], {eid_attr: edge} | record)
        for edge, record in enumerate(_records(g, EDGE, edge_attrs, etype_attr))
    )
    return result
