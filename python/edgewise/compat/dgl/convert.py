"""Making graphs from edge lists, compressed rows, SciPy matrices and chance."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from edgewise._arrays import DST, EDGE, SRC
from edgewise._schema import Relation
from edgewise.compat.dgl import random
from edgewise.compat.dgl._conversion import to_heterogeneous, to_homogeneous
from edgewise.compat.dgl._edge_data import from_data
from edgewise.compat.dgl._graph import DGLBlock, DGLGraph
from edgewise.compat.dgl._networkx import bipartite_from_networkx, from_networkx, to_networkx
from edgewise.compat.dgl._types import PLAIN, schema_of
from edgewise.compat.dgl.base import DGLError
from edgewise.typed import TypedGraph

__all__ = [
    "bipartite_from_networkx",
    "bipartite_from_scipy",
    "block_to_graph",
    "create_block",
    "from_networkx",
    "from_scipy",
    "graph",
    "heterograph",
    "to_heterogeneous",
    "to_homogeneous",
    "to_networkx",
]
IdType = torch.dtype | None


def _make(
    relation: Relation, data: Any, counts: Sequence[Any], idtype: IdType, device: Any
) -> DGLGraph:
    nodes = dict(zip(relation[::2], counts, strict=True))
    return DGLGraph._of(from_data({relation: data}, nodes, None, idtype, device))


def _counts_of(relations: Iterable[Any], counts: Any, *sides: int) -> Mapping[str, Any]:
    """If they are given by type, every type that the relations have at those sides needs one."""
    names = {relation[2 * side] for relation in relations for side in sides if len(relation) == 3}
    if not isinstance(counts, Mapping):
        return dict.fromkeys(names, counts)
    for name in sorted(names - counts.keys()):
        raise DGLError(f"the number of nodes of type {name!r} is missing")
    return counts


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
    return _make(PLAIN, data, (num_nodes, num_nodes), idtype, device)


def heterograph(
    data_dict: Mapping[Relation, Any],
    num_nodes_dict: Mapping[str, int] | None = None,
    idtype: IdType = None,
    device: Any = None,
) -> DGLGraph:
    counts = _counts_of(data_dict, num_nodes_dict, SRC, DST)
    return DGLGraph._of(from_data(data_dict, counts, None, idtype, device))


def create_block(
    data_dict: Any,
    num_src_nodes: Any = None,
    num_dst_nodes: Any = None,
    idtype: IdType = None,
    device: Any = None,
    node_count_check: bool = True,
) -> DGLGraph:
    data = data_dict if isinstance(data_dict, Mapping) else {PLAIN: data_dict}
    counts = _counts_of(data, num_src_nodes, SRC), _counts_of(data, num_dst_nodes, DST)
    return DGLBlock._of(from_data(data, *counts, idtype, device))


def block_to_graph(block: DGLGraph) -> DGLGraph:
    """Its types have "_src" or "_dst" after their names."""
    names = [f"{name}_src" for name in block.srctypes] + [f"{name}_dst" for name in block.dsttypes]
    relations = [(f"{src}_src", name, f"{dst}_dst") for src, name, dst in block.canonical_etypes]
    counts = list(map(block._count, block._side_places(SRC) + block._side_places(DST)))
    made = DGLGraph._of(
        TypedGraph._of_relations(
            schema_of(names, None, relations), [counts] * 2, block._typed._each()
        )
    )
    old = block._side_places(SRC) + block._side_places(DST) + block._places(EDGE)
    made._frames = {
        new: block._frames[place].clone() for new, place in zip(made._frames, old, strict=True)
    }
    return made


def _from_matrix(
    relation: Relation, matrix: Any, eweight_name: str | None, idtype: IdType, device: Any
) -> DGLGraph:
    if relation[0] == relation[2] and matrix.shape[0] != matrix.shape[1]:
        raise DGLError(f"the matrix must be square, got shape {matrix.shape}")
    if not hasattr(matrix, "tocoo"):
        raise DGLError(f"sp_mat must be a SciPy sparse matrix, got {type(matrix).__name__}")
    entries = matrix.tocoo()
    g = _make(relation, entries, entries.shape, idtype, device)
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
    ends = np.divmod(
        random._generator.choice(pairs, num_edges, replace=False), max(num_dst_nodes, 1)
    )
    counts = num_src_nodes, num_dst_nodes
    return _make((utype, etype, vtype), ends, counts, idtype, device)


def rand_graph(
    num_nodes: int, num_edges: int, idtype: IdType = torch.int64, device: Any = "cpu"
) -> DGLGraph:
    return rand_bipartite(*PLAIN, num_nodes, num_nodes, num_edges, idtype, device)
