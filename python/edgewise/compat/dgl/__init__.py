"""DGL 2.3's interface, on edgewise. docs/compat.md has the limits."""

import sys

from edgewise.compat.dgl import (
    _batch,
    _graph,
    _lacking,
    backend,
    base,
    convert,
    data,
    dataloading,
    frame,
    function,
    geometry,
    init,
    nn,
    ops,
    propagate,
    random,
    readout,
    sampling,
    subgraph,
    transforms,
    traversal,
    udf,
    utils,
    view,
)
from edgewise.compat.dgl._batch import batch, merge, slice_batch, unbatch
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.base import ALL, EID, ETYPE, NID, NTYPE, DGLError
from edgewise.compat.dgl.convert import (
    bipartite_from_networkx,
    bipartite_from_scipy,
    block_to_graph,
    create_block,
    from_networkx,
    from_scipy,
    graph,
    heterograph,
    rand_bipartite,
    rand_graph,
    to_heterogeneous,
    to_homogeneous,
    to_networkx,
)
from edgewise.compat.dgl.data.graph_serialize import load_graphs, save_graphs
from edgewise.compat.dgl.dataloading.base import (
    set_dst_lazy_features,
    set_edge_lazy_features,
    set_node_lazy_features,
    set_src_lazy_features,
)
from edgewise.compat.dgl.propagate import (
    prop_edges,
    prop_edges_dfs,
    prop_nodes,
    prop_nodes_bfs,
    prop_nodes_topo,
)
from edgewise.compat.dgl.random import seed
from edgewise.compat.dgl.readout import (
    broadcast_edges,
    broadcast_nodes,
    max_edges,
    max_nodes,
    mean_edges,
    mean_nodes,
    readout_edges,
    readout_nodes,
    softmax_edges,
    softmax_nodes,
    sum_edges,
    sum_nodes,
    topk_edges,
    topk_nodes,
)
from edgewise.compat.dgl.subgraph import (
    edge_subgraph,
    edge_type_subgraph,
    in_subgraph,
    khop_in_subgraph,
    khop_out_subgraph,
    node_subgraph,
    node_type_subgraph,
    out_subgraph,
)
from edgewise.compat.dgl.transforms import *  # noqa: F403
from edgewise.compat.dgl.traversal import (
    bfs_edges_generator,
    bfs_nodes_generator,
    dfs_edges_generator,
    dfs_labeled_edges_generator,
    topological_nodes_generator,
)
from edgewise.compat.dgl.utils import apply_each

__all__ = [
    "ALL",
    "EID",
    "ETYPE",
    "NID",
    "NTYPE",
    "DGLError",
    "DGLGraph",
    "apply_each",
    "backend",
    "base",
    "batch",
    "bfs_edges_generator",
    "bfs_nodes_generator",
    "bipartite_from_networkx",
    "bipartite_from_scipy",
    "block_to_graph",
    "broadcast_edges",
    "broadcast_nodes",
    "convert",
    "create_block",
    "data",
    "dataloading",
    "dfs_edges_generator",
    "dfs_labeled_edges_generator",
    "edge_subgraph",
    "edge_type_subgraph",
    "frame",
    "from_networkx",
    "from_scipy",
    "function",
    "geometry",
    "graph",
    "heterograph",
    "in_subgraph",
    "init",
    "khop_in_subgraph",
    "khop_out_subgraph",
    "load_graphs",
    "max_edges",
    "max_nodes",
    "mean_edges",
    "mean_nodes",
    "merge",
    "nn",
    "node_subgraph",
    "node_type_subgraph",
    "ops",
    "out_subgraph",
    "prop_edges",
    "prop_edges_dfs",
    "prop_nodes",
    "prop_nodes_bfs",
    "prop_nodes_topo",
    "propagate",
    "rand_bipartite",
    "rand_graph",
    "random",
    "readout",
    "readout_edges",
    "readout_nodes",
    "sampling",
    "save_graphs",
    "seed",
    "set_dst_lazy_features",
    "set_edge_lazy_features",
    "set_node_lazy_features",
    "set_src_lazy_features",
    "slice_batch",
    "softmax_edges",
    "softmax_nodes",
    "subgraph",
    "sum_edges",
    "sum_nodes",
    "to_heterogeneous",
    "to_homogeneous",
    "to_networkx",
    "topk_edges",
    "topk_nodes",
    "topological_nodes_generator",
    "transforms",
    "traversal",
    "udf",
    "unbatch",
    "utils",
    "view",
]
__all__ += ["DGLHeteroGraph", *transforms.__all__]

# The release whose behaviour this follows: clients compare it.
__version__ = "2.3.0"
DGLHeteroGraph = DGLGraph
# In DGL these name a function and a module at once: `from dgl.heterograph import DGLGraph`.
_SHADOWED_MODULES = {"batch": _batch, "heterograph": _graph}
globals().update(
    {
        name: getattr(ops, name)
        for name in ("copy_u", "copy_v", "u_add_v", "u_sub_v", "u_mul_v", "u_div_v", "u_dot_v")
    }
)

_METHODS = """
    add_self_loop edge_subgraph edge_type_subgraph global_uniform_negative_sampling in_subgraph
    khop_in_subgraph khop_out_subgraph line_graph node_type_subgraph out_subgraph remove_self_loop
    reorder_graph reverse sample_etype_neighbors sample_labors sample_neighbors
    sample_neighbors_fused select_topk to_networkx to_simple
"""
for _name in _METHODS.split():
    setattr(DGLGraph, _name, globals().get(_name) or getattr(sampling, _name))
DGLGraph.subgraph = node_subgraph  # type: ignore[attr-defined]
_lacking.declare(sys.modules[__name__])
