"""Making graphs from edge lists, compressed rows, SciPy matrices and chance."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from edgewise.compat import _names
from edgewise.compat.dgl import random
from edgewise.compat.dgl._edge_data import from_data
from edgewise.compat.dgl._graph import DGLBlock, DGLGraph
from edgewise.compat.dgl._ids import retyped
from edgewise.compat.dgl._networkx import bipartite_from_networkx, from_networkx, to_networkx
from edgewise.compat.dgl._structure import PLAIN, Relation
from edgewise.compat.dgl.base import DGLError

__all__ = [
    "bipartite_from_networkx",
    "bipartite_from_scipy",
    "block_to_graph",
    "create_block",
    "from_networkx",
    "from_scipy",
    "graph",
    "heterograph",
    "to_networkx",
]
IdType = torch.dtype | None


def _make(
    kind: type[DGLGraph],
    relation: Relation,
    data: Any,
    counts: tuple[int | None, int | None],
    idtype: IdType,
    device: Any,
) -> DGLGraph:
    made = from_data(data, counts, bipartite=kind.is_block or relation[0] != relation[2])
    return kind._of(retyped(made, idtype, device), relation)


def _one_relation(data_dict: Mapping[Any, Any], *counted: Any) -> tuple[Relation, Any]:
    if len(data_dict) != 1:
        raise _names.not_covered(f"a graph with {len(data_dict)} edge types")
    ((relation, data),) = data_dict.items()
    if not isinstance(relation, tuple) or len(relation) != 3:
        raise DGLError(
            f"a relation must be (source type, edge type, destination type), got {relation!r}"
        )
    for counts in counted:
        if isinstance(counts, Mapping) and set(counts) - {relation[0], relation[2]}:
            raise _names.not_covered("a graph with a node type that is in no relation")
    return relation, data


def _count_of(ntype: str, counts: Any) -> Any:
    if isinstance(counts, Mapping) and ntype not in counts:
        raise DGLError(f"the number of nodes of type {ntype!r} is missing")
    return counts[ntype] if isinstance(counts, Mapping) else counts


def graph(
    data: Any,
    *,
    num_nodes: int | None = None,
    idtype: IdType = None,
    device: Any = None,
    row_sorted: bool = False,
    col_sorted: bool = False,
) -> DGLGraph:
    """From `(src, dst)`, or `("csr", (indptr, indices, eids))` and the like. Hints go unused."""
    return _make(DGLGraph, PLAIN, data, (num_nodes, num_nodes), idtype, device)


def heterograph(
    data_dict: Mapping[Relation, Any],
    num_nodes_dict: Mapping[str, int] | None = None,
    idtype: IdType = None,
    device: Any = None,
) -> DGLGraph:
    relation, data = _one_relation(data_dict, num_nodes_dict)
    counts = _count_of(relation[0], num_nodes_dict), _count_of(relation[2], num_nodes_dict)
    return _make(DGLGraph, relation, data, counts, idtype, device)


def create_block(
    data_dict: Any,
    num_src_nodes: Any = None,
    num_dst_nodes: Any = None,
    idtype: IdType = None,
    device: Any = None,
    node_count_check: bool = True,
) -> DGLGraph:
    by_relation = data_dict if isinstance(data_dict, Mapping) else {PLAIN: data_dict}
    relation, data = _one_relation(by_relation, num_src_nodes, num_dst_nodes)
    counts = _count_of(relation[0], num_src_nodes), _count_of(relation[2], num_dst_nodes)
    return _make(DGLBlock, relation, data, counts, idtype, device)


def block_to_graph(block: DGLGraph) -> DGLGraph:
    src, etype, dst = block._relation
    return DGLGraph._of(block._graph, (f"{src}_src", etype, f"{dst}_dst"), block.clone()._frames)


def _from_matrix(
    relation: Relation, matrix: Any, eweight_name: str | None, idtype: IdType, device: Any
) -> DGLGraph:
    if relation[0] == relation[2] and matrix.shape[0] != matrix.shape[1]:
        raise DGLError(f"the matrix must be square, got shape {matrix.shape}")
    entries = matrix.tocoo()
    g = _make(DGLGraph, relation, entries, entries.shape, idtype, device)
    if eweight_name is not None:
        g.edata[eweight_name] = torch.tensor(entries.data, device=g.device)
    return g


def from_scipy(
    sp_mat: Any, eweight_name: str | None = None, idtype: IdType = None, device: Any = None
) -> DGLGraph:
    return _from_matrix(PLAIN, sp_mat, eweight_name, idtype, device)


def bipartite_from_scipy(
    sp_mat: Any,
    utype: str,
    etype: str,
    vtype: str,
    eweight_name: str | None = None,
    idtype: IdType = None,
    device: Any = None,
) -> DGLGraph:
    return _from_matrix((utype, etype, vtype), sp_mat, eweight_name, idtype, device)


def rand_bipartite(
    utype: str,
    etype: str,
    vtype: str,
    num_src_nodes: int,
    num_dst_nodes: int,
    num_edges: int,
    idtype: IdType = torch.int64,
    device: Any = "cpu",
) -> DGLGraph:
    """Distinct edges, each pair of nodes as likely as any other."""
    pairs = int(num_src_nodes) * int(num_dst_nodes)
    if not 0 <= num_edges <= pairs:
        raise DGLError(f"num_edges must be from 0 to the {pairs} pairs of nodes, got {num_edges}")
    ends = np.divmod(random._generator.choice(pairs, num_edges, replace=False), num_dst_nodes)
    counts = num_src_nodes, num_dst_nodes
    return _make(DGLGraph, (utype, etype, vtype), ends, counts, idtype, device)


def rand_graph(
    num_nodes: int, num_edges: int, idtype: IdType = torch.int64, device: Any = "cpu"
) -> DGLGraph:
    return rand_bipartite(*PLAIN, num_nodes, num_nodes, num_edges, idtype, device)
