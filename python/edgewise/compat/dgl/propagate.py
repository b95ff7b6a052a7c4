"""Message passing in the order of a traversal."""

from typing import Any

from edgewise.compat.dgl import traversal
from edgewise.compat.dgl._graph import DGLGraph

prop_nodes, prop_edges = DGLGraph.prop_nodes, DGLGraph.prop_edges


def prop_nodes_bfs(
    graph: DGLGraph,
    source: Any,
    message_func: Any,
    reduce_func: Any,
    reverse: bool = False,
    apply_node_func: Any = None,
) -> None:
    levels = traversal.bfs_nodes_generator(graph, source, reverse)
    graph.prop_nodes(levels, message_func, reduce_func, apply_node_func)


def prop_nodes_topo(
    graph: DGLGraph,
    message_func: Any,
    reduce_func: Any,
    reverse: bool = False,
    apply_node_func: Any = None,
) -> None:
    levels = traversal.topological_nodes_generator(graph, reverse)
    graph.prop_nodes(levels, message_func, reduce_func, apply_node_func)


def prop_edges_dfs(
    graph: DGLGraph,
    source: Any,
    message_func: Any,
    reduce_func: Any,
    reverse: bool = False,
    has_reverse_edge: bool = False,
    has_nontree_edge: bool = False,
    apply_node_func: Any = None,
) -> None:
    steps = traversal.dfs_labeled_edges_generator(
        graph, source, reverse, has_reverse_edge, has_nontree_edge, return_labels=False
    )
    graph.prop_edges(steps, message_func, reduce_func, apply_node_func)
