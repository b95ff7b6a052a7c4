"""GraphML, GML, GEXF, Pajek, adjacency lists and node-link JSON, which NetworkX reads."""

import json
import re
from typing import Any

import numpy as np
import torch

from edgewise.graph import Graph
from edgewise.io._data import GraphData, extra
from edgewise.io._formats import of_arrow
from edgewise.io._table import Table
from edgewise.io._text import Source

_SIGNS = {
    "GraphML": rb"(?s)\s*(<.*)?<graphml",
    "GEXF": rb"(?s)\s*(<.*)?<gexf",
    "GML": rb"(?m)(\s*(#|Creator|Version).*\n)*\s*graph\s*\[",
    "Pajek": rb"(?i)\s*\*(vertices|network)\b",
    "node-link JSON": rb"""(?s)\s*\{.*"(directed|nodes|links)"\s*:""",
}


def kind_of(source: Source) -> str | None:
    if ".adjlist" in source.suffixes:
        return "an adjacency list"
    head = source.head.removeprefix(b"\xef\xbb\xbf")
    return next((kind for kind, sign in _SIGNS.items() if re.match(sign, head)), None)


def _read(source: Source, kind: str) -> Any:
    networkx = extra("networkx")
    if kind in ("GraphML", "GEXF"):
        return getattr(networkx, f"read_{kind.lower()}")(source.content())
    text = "".join(source.pieces())
    if kind == "GML":  # whose nodes are known by their labels, if all have one of their own
        graph = networkx.parse_gml(text, label=None)
        labels = networkx.get_node_attributes(graph, "label")
        if len(set(map(str, labels.values()))) < len(graph) or not labels:
            return graph
        return networkx.parse_gml(text)
    if kind == "Pajek":
        return networkx.parse_pajek(text)
    if kind == "node-link JSON":
        data = json.loads(text)
        return networkx.node_link_graph(data, edges="links" if "links" in data else "edges")
    return networkx.parse_adjlist(text.splitlines(), create_using=networkx.DiGraph)


def read_networkx(source: Source, kind: str) -> tuple[GraphData, Table | None]:
    """Also gives the nodes' attributes, if there are any, with their names in the first column."""
    try:
        graph = _read(source, kind)
        place = {node: at for at, node in enumerate(graph)}
        edges = [(place[u], place[v], w) for u, v, w in graph.edges(data="weight")]
        weights = np.array([1 if w is None else w for *_, w in edges], np.float32)
    except (extra("networkx").NetworkXException, SyntaxError, LookupError, TypeError) as error:
        raise ValueError(f"this is damaged, or is not {kind}: {error!r}") from None
    if not np.isfinite(weights).all():
        raise ValueError("every edge's weight must be a finite number")
    ends = np.array([edge[:2] for edge in edges], np.int64).reshape(-1, 2)
    if not graph.is_directed():
        back = ends[:, 0] != ends[:, 1]
        ends, weights = np.vstack([ends, ends[back, ::-1]]), np.append(weights, weights[back])
    names, weighted = list(map(str, graph)), any(w is not None for *_, w in edges)
    data = GraphData(
        Graph(ends[:, 0], ends[:, 1], len(names)),
        edge_weight=torch.from_numpy(weights) if weighted else None,
        names=names,
        notes=[f"{kind}, {'directed' if graph.is_directed() else 'with each edge both ways'}"],
    )
    records, defaults = (
        [record for _, record in graph.nodes(data=True)],
        graph.graph.get("node_default", {}),
    )
    columns = {"": names}
    for key in dict.fromkeys(key for record in records for key in record):
        cells = [record.get(key, defaults.get(key)) for record in records]
        words = ["" if cell is None else str(cell) for cell in cells]
        # GEXF gives every node a label, which is only its name again.
        if words != names and not any(isinstance(cell, dict | list) for cell in cells):
            columns[str(key)] = words
    return data, of_arrow(
        extra("pyarrow").table(columns), "of the nodes' attributes"
    ) if columns.keys() - {""} else None
