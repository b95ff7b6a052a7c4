"""Putting nodes and edges in another order."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from edgewise import _metis
from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._graph import DGLGraph, square, unwrap
from edgewise.compat.dgl._ids import id_tensor
from edgewise.compat.dgl._types import Place
from edgewise.compat.dgl.base import DGLError, _as_dgl_error
from edgewise.typed import inverse


def metis_partition_assignment(
    g: DGLGraph,
    k: int,
    balance_ntypes: Any = None,
    balance_edges: bool = False,
    mode: str = "k-way",
    objtype: str = "cut",
) -> Tensor:
    """Each node's part. Parts get equally many nodes of each `balance_ntypes`, and edges too."""
    graph = square(g, "METIS")
    if mode not in ("k-way", "recursive") or objtype != "cut":
        raise DGLError(
            f"mode must be 'k-way' or 'recursive', and objtype 'cut', got {mode!r} and {objtype!r}"
        )
    loads = torch.ones(graph.num_nodes, 1, dtype=torch.int64, device="cpu")
    if balance_ntypes is not None:
        loads = torch.nn.functional.one_hot(
            torch.unique(torch.as_tensor(balance_ntypes).cpu(), return_inverse=True)[1]
        )
    if balance_edges:
        loads = torch.cat([loads, loads * graph.in_degrees().cpu()[:, None]], 1)
    src, dst = (graph._storage.end(side).numpy() for side in (SRC, DST))
    with _as_dgl_error:
        parts = _metis.assign(
            src, dst, graph.num_nodes, k, loads.numpy(), recursive=mode != "k-way"
        )
    return torch.from_numpy(parts).long()


def _permutation(g: DGLGraph, config: Mapping[str, Any], key: str, place: Place) -> Tensor:
    if key not in config:
        raise DGLError(f"a custom order needs {key!r} in permute_config")
    order = g._ids(key, config[key], place)
    if len(order) != g._count(place) or len(torch.unique(order)) < len(order):
        raise DGLError(f"{key} must hold each id below {g._count(place)} once")
    return order


def _node_order(g: DGLGraph, algorithm: str | None, config: Mapping[str, Any]) -> Tensor:
    if algorithm is None:
        return g._every((SRC, 0)).long()
    if algorithm == "custom":
        return _permutation(g, config, "nodes_perm", (SRC, 0))
    if algorithm == "metis" and "k" in config:
        return metis_partition_assignment(g, config["k"]).argsort(stable=True).to(g.device)
    if algorithm == "rcmk":
        from scipy.sparse import csgraph

        order = csgraph.reverse_cuthill_mckee(g.adj_external(scipy_fmt="csr"))
        return torch.tensor(order.copy(), dtype=torch.int64, device=g.device)
    raise DGLError(
        "node_permute_algo must be None, 'rcmk', 'custom', or 'metis' with 'k' in permute_config, "
        f"got {algorithm!r}"
    )


def reorder_graph(
    g: DGLGraph,
    node_permute_algo: str | None = None,
    edge_permute_algo: str = "src",
    store_ids: bool = True,
    permute_config: Mapping[str, Any] | None = None,
) -> DGLGraph:
    """Edges are sorted by their new "src" or "dst", or follow the "custom" `edges_perm`."""
    graph, config = square(g, "reorder_graph"), permute_config or {}
    if edge_permute_algo not in ("src", "dst", "custom"):
        raise DGLError(
            f"edge_permute_algo must be 'src', 'dst' or 'custom', got {edge_permute_algo!r}"
        )
    nodes = _node_order(g, node_permute_algo, config)
    src, dst = (inverse(nodes)[ends] for ends in graph.edges())
    if edge_permute_algo == "custom":
        edges = _permutation(g, config, "edges_perm", (EDGE, 0))
    else:
        edges = src.argsort(stable=True) if node_permute_algo else g._every((EDGE, 0)).long()
        edges = edges[(src if edge_permute_algo == "src" else dst)[edges].argsort(stable=True)]
    frames = g._selected({(SRC, 0): nodes, (EDGE, 0): edges}, store_ids)
    return DGLGraph._of(g._rebuilt({0: (src[edges], dst[edges])}), frames)


def _sorted_by_tag(g: DGLGraph, side: int, tag: Tensor, name: str, tag_type: str) -> DGLGraph:
    graph, tags = unwrap(g), id_tensor("tag", tag).long()
    rows = {"node": graph._storage.count(1 - side), "edge": graph.num_edges}.get(tag_type)
    if len(tags) != rows or (tags < 0).any():
        raise DGLError(f"tag must have a number from 0 for each 'node' or 'edge', not {tag_type!r}")
    ends, count = graph.edges(), graph._storage.count(side)
    tags = tags[ends[1 - side]] if tag_type == "node" else tags
    width = int(tags.max()) + 2 if len(tags) else 1
    sizes = (ends[side].long() * width + tags + 1).bincount(minlength=count * width)
    made = g.clone()
    made._frames[g._places_of(0)[side]][name] = sizes.view(count, width).cumsum(1).to(g.idtype)
    made.edata[name], made._tagged = tags, (side, name)
    return made


def sort_csr_by_tag(
    g: DGLGraph, tag: Tensor, tag_offset_name: str = "_TAG_OFFSET", tag_type: str = "node"
) -> DGLGraph:
    """Lists each node's out-edges by the tag of the edge, or of the node at its other end.

    Under `tag_offset_name`, nodes get where each tag starts in their list, and edges their tags.
    """
    return _sorted_by_tag(g, SRC, tag, tag_offset_name, tag_type)


def sort_csc_by_tag(
    g: DGLGraph, tag: Tensor, tag_offset_name: str = "_TAG_OFFSET", tag_type: str = "node"
) -> DGLGraph:
    """As `sort_csr_by_tag`, for in-edges."""
    return _sorted_by_tag(g, DST, tag, tag_offset_name, tag_type)
