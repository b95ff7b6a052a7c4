"""A graph and its data, in words."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from edgewise.io._data import MASKS, GraphData, labelled
from edgewise.io._words import counted, listed, quoted


def _spread(values: Tensor) -> str:
    if not len(values):
        return "none"
    array = values.numpy()
    least, median, most = np.quantile(array, [0, 0.5, 1], method="lower").tolist()
    form = ".6g" if values.is_floating_point() else ","
    mean = array.mean(dtype=np.float64)
    return f"least {least:{form}}, median {median:{form}}, mean {mean:,.2f}, most {most:{form}}"


def _structure(data: GraphData) -> Iterator[tuple[str, str]]:
    graph = data.graph.to("cpu")
    (src, dst), into, out_of = graph.edges(), graph.in_degrees(), graph.out_degrees()
    if graph.is_bipartite:
        yield "nodes", f"{counted(graph.num_src, 'source')}, {counted(graph.num_dst, 'target')}"
        isolated = (into == 0).sum() + (out_of == 0).sum()
    else:
        names = [quoted(str(name)) for name in (data.names or ())[:3]]
        yield "nodes", f"{graph.num_nodes:,}" + (f", the first {listed(names)}" if names else "")
        isolated = ((into == 0) & (out_of == 0)).sum()
    yield "edges", f"{graph.num_edges:,}"
    yield "in-degree", _spread(into)
    yield "out-degree", _spread(out_of)
    yield "isolated nodes", f"{int(isolated):,}"
    yield "repeated edges", f"{graph.num_edges - graph.coalesce()[0].num_edges:,}"
    if not graph.is_bipartite:
        yield "self-loops", f"{int((src == dst).sum()):,}"
        lone = int((graph.edge_ids(dst, src) < 0).sum())
        yield "one-way edges", f"{lone:,}" + (" (--undirected adds their reverses)" if lone else "")
    if data.edge_weight is not None:
        yield "weights", _spread(data.edge_weight.cpu())


def _node_data(data: GraphData) -> Iterator[tuple[str, str]]:
    if data.x is not None:
        yield "features", f"{data.x.shape[1]:,}"
    if data.y is not None:
        y = data.y.cpu()
        known = y[labelled(y.numpy())]
        if ((known % 1 != 0) | (known < 0)).any():
            yield "labels", f"numbers on {counted(len(known), 'node')}: {_spread(known)}"
        else:
            known = known.long()
            found = np.unique(known.numpy()).tolist()
            names = [quoted(data.classes[at]) if data.classes else str(at) for at in found]
            sizes = f"{counted(len(found), 'class')} on {counted(len(known), 'node')}"
            yield "labels", f"{sizes}: {listed(names)}" if found else "none"
    masks = {name: getattr(data, name) for name in MASKS if getattr(data, name) is not None}
    if masks:
        yield "split", ", ".join(f"{int(mask.sum()):,} {name[:-5]}" for name, mask in masks.items())


def describe(data: GraphData) -> str:
    """Describes a graph and its data in words, as `edgewise info FILE` does.

    The text gives the sizes and the degrees. It counts oddities, such as isolated nodes, repeated
    edges and loops. It sums up any weights, features, labels and split, and says how the files were
    understood.

    Args:
        data: What `read_graph` returned.

    Returns:
        The text, with a line for each fact.

    Examples:
        >>> data = ew.io.GraphData(ew.Graph([0, 1], [1, 2]))
        >>> ew.io.describe(data).splitlines()[:2]
        ['nodes           3', 'edges           2']
    """
    notes = [("" if at else "read as", note) for at, note in enumerate(data.notes)]
    facts = [*_structure(data), *_node_data(data), *notes]
    return "\n".join(f"{name:16}{text}" for name, text in facts)
