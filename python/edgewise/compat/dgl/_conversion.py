"""Between one type and several."""

from collections.abc import Sequence
from typing import Any

import torch

from edgewise._arrays import EDGE, SRC
from edgewise.compat.dgl._graph import DGLGraph, expect_no_block, square
from edgewise.compat.dgl._several import common_features, with_origins
from edgewise.compat.dgl._types import PLAIN, schema_of
from edgewise.compat.dgl.base import ETYPE, NID, NTYPE, DGLError, _as_dgl_error
from edgewise.typed import TypedGraph


def to_homogeneous(
    G: DGLGraph,
    ndata: Sequence[str] | None = None,
    edata: Sequence[str] | None = None,
    store_type: bool = True,
    return_count: bool = False,
) -> Any:
    """Nodes and edges type after type, with their types under NTYPE and old ids under NID."""
    flat, frames = expect_no_block(G, "to_homogeneous")._typed.flat, {}
    for target, names in ((SRC, ndata), (EDGE, edata)):
        places = G._places(target)
        frame = frames[target, 0] = with_origins(G, common_features(G, places, names or ()), places)
        types = frame.pop(NTYPE)
        if store_type:
            frame[NTYPE] = types.long()
    typed = TypedGraph._of_relations(
        schema_of(PLAIN[:1], None, [PLAIN]), [[flat.num_src]] * 2, [flat]
    )
    made, counts = DGLGraph._of(typed, frames), G._typed._counts
    return (made, list(counts[SRC]), list(counts[EDGE])) if return_count else made


def to_heterogeneous(
    G: DGLGraph,
    ntypes: Sequence[str],
    etypes: Sequence[str],
    ntype_field: str = NTYPE,
    etype_field: str = ETYPE,
    metagraph: Any = None,
) -> DGLGraph:
    """With a `metagraph`, the relations are its edges, whether or not they have any."""
    flat = square(G, "to_heterogeneous")
    of_node, of_edge = G.ndata[ntype_field].long(), G.edata[etype_field].long()
    relations, edges = [], dict[Any, Any]()
    if metagraph is not None:
        relations = [(src, name, dst) for src, dst, name in metagraph.edges(keys=True)]
    with _as_dgl_error:
        if flat.num_edges or metagraph is None:
            edges = TypedGraph.from_flat(flat, of_node, of_edge, ntypes, etypes)[2]
        schema = schema_of(sorted(ntypes), None, sorted(relations or edges))
    if strays := edges.keys() - set(schema.relations):
        raise DGLError(f"the metagraph lacks the relations {sorted(strays)}, which have edges")
    numbers = of_node.new_tensor([schema.node_type(name, SRC) for name in ntypes])
    of_edge = torch.empty_like(of_edge)
    for relation, ids in edges.items():
        of_edge[ids] = schema.relation(relation)
    typed, orders = TypedGraph._grouping(
        schema, flat, (numbers[of_node], numbers[of_node], of_edge)
    )
    made = DGLGraph._of(typed)
    for target, field in ((SRC, ntype_field), (EDGE, etype_field)):
        whole = G._frames[target, 0].clone()
        del whole[field]
        for at, ids in enumerate(typed._split(orders[target].long(), target).values()):
            made._frames[target, at] = whole.subframe(ids)
            made._frames[target, at][NID] = ids
    return made
