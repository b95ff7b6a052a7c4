"""Running one layer for each relation as a single layer, whose weights are theirs stacked.

Each function gives the sum of the layers' results for the flat graph's destinations, or None if
the layers are not alike enough.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from edgewise import _tracing, ops
from edgewise._arrays import DST, EDGE, SRC
from edgewise.nn._steps import add_bias
from edgewise.nn._stock import is_stock
from edgewise.ops._operands import autocasting, per_row
from edgewise.ops._typed import relations_in, relations_into
from edgewise.typed import TypedGraph

# Calling a layer takes about as long as writing so many numbers.
_CALL_COST = 100_000
Keywords = Sequence[Mapping[str, Any]]


def _one(values: Iterable[Any]) -> bool:
    return len(set(values)) == 1


def _alike(tensors: Sequence[Tensor | None]) -> bool:
    return _one(None if t is None else (t.shape, t.dtype) for t in tensors)


def _is_off(drop: Any) -> bool:
    return is_stock(drop, nn.Dropout) and not (drop.training and drop.p)


def _by_destination_type(g: TypedGraph, tensors: Sequence[Tensor]) -> Tensor:
    """The sums of the relations' tensors."""
    into = g._kept("into", lambda: torch.tensor([d for _, d in g._schema.ends], device=g.device))
    return ops.scatter(torch.stack(list(tensors)), into, len(g._counts[DST]))


def _with_biases(g: TypedGraph, out: Tensor, biases: Sequence[Any]) -> Tensor:
    if biases[0] is None:
        return out
    sums = _by_destination_type(g, biases).view(-1, *out.shape[1:])
    return add_bias(out, ops.gather(sums, g._type_ids(DST)))


def _gains(g: TypedGraph, x: Tensor, width: int) -> bool:
    """Wide inputs are better narrowed relation by relation than copied for each pair."""
    apart = sum(
        g._counts[SRC][s] * x.shape[1] + 3 * g._counts[DST][d] * width + _CALL_COST
        for s, d in g._schema.ends
    )
    return 2 * len(relations_in(g).destinations) * max(x.shape[1], width) <= apart


def _degree_factors(g: TypedGraph, norm: str, dtype: torch.dtype) -> Tensor:
    """For each edge, from its ends' degrees within its relation."""
    relations = relations_in(g)
    leaving = relations.sources.of_edge.bincount()[relations.sources.of_edge]
    leaving = leaving.to(torch.promote_types(dtype, torch.float32))
    if norm == "left":
        return leaving.reciprocal().to(dtype)
    arriving = relations.destinations.of_edge.bincount()[relations.destinations.of_edge]
    return (leaving * arriving).rsqrt().to(dtype)


def _graph_conv(g: TypedGraph, layers: Any, x: Tensor, own: Tensor, named: Keywords) -> Any:
    weights = [k.get("weight", layer.weight) for layer, k in zip(layers, named, strict=True)]
    by_edge: list[Any] = [k.get("edge_weight") for k in named]
    biases = [layer.bias for layer in layers]
    if not (
        all(k.keys() <= {"weight", "edge_weight"} for k in named)
        and all(
            w is layer.weight or layer.weight is None
            for w, layer in zip(weights, layers, strict=True)
        )
        and all(layer._activation is None for layer in layers)
        and _one(layer._norm for layer in layers)
        and _one(None if w is None else w.dim() for w in by_edge)
        and (by_edge[0] is None or by_edge[0].dim() == 1)
        and _alike(weights)
        and _alike(biases)
        and (weights[0] is None or _gains(g, x, weights[0].shape[-1]))
    ):
        return None
    norm, relations = layers[0]._norm, relations_in(g)
    factors = None if by_edge[0] is None else g.join_edges(g._by_type(EDGE, by_edge))
    if norm in ("both", "left"):
        degrees = g._kept((norm, x.dtype), lambda: _degree_factors(g, norm, x.dtype))
        factors = degrees if factors is None else degrees * factors
    op, reduce = "copy_lhs" if factors is None else "mul", "mean" if norm == "right" else "sum"
    rows = ops.gspmm(relations.graph(to_pairs=True), op, reduce, x, factors)
    if weights[0] is not None:
        rows = relations.destinations.times(rows, torch.stack(weights))
    return _with_biases(g, relations.destinations.total(rows), biases)


def _sage_conv(g: TypedGraph, layers: Any, x: Tensor, own: Tensor, named: Keywords) -> Any:
    if any(named) or not all(
        layer._aggre_type == "mean"
        and layer.norm is layer.activation is None
        and _is_off(layer.feat_drop)
        and is_stock(layer.fc_neigh, nn.Linear)
        and is_stock(layer.fc_self, nn.Linear)
        and layer.fc_neigh.bias is None
        for layer in layers
    ):
        return None
    near = [layer.fc_neigh.weight for layer in layers]
    selves, biases = (
        [getattr(layer.fc_self, name) for layer in layers] for name in ("weight", "bias")
    )
    if not (all(map(_alike, (near, selves, biases))) and _gains(g, x, len(near[0]))):
        return None
    out = relations_in(g).convolve(x, torch.stack(near).mT, None, "mean")
    out = out + ops.gather_mm(own, _by_destination_type(g, selves).mT, idx_b=g._type_ids(DST))
    return _with_biases(g, out, biases)


def _gat_conv(g: TypedGraph, layers: Any, x: Tensor, own: Tensor, named: Keywords) -> Any:
    options = [layer._fused_options() for layer in layers]
    maps = [layer._projections() for layer in layers]
    if (
        any(named)
        or options[0] is None
        or any(other != options[0] for other in options)
        or not all(is_stock(fc, nn.Linear) and fc.bias is None for pair in maps for fc in pair)
        or not all(m.res_fc is m.activation is None and _is_off(m.feat_drop) for m in layers)
    ):
        return None
    parts = [[pair[side].weight for pair in maps] for side in (SRC, DST)]
    parts += [[getattr(layer, name) for layer in layers] for name in ("attn_l", "attn_r", "bias")]
    if not (all(map(_alike, parts)) and _gains(g, x, len(parts[SRC][0]))):
        return None
    for_src, for_dst, attn_l, attn_r = map(torch.stack, parts[:4])
    relations, heads = relations_in(g), attn_l.shape[2:]
    sources, destinations = relations.sources, relations.destinations
    value = torch.unflatten(sources.times(sources.spread(x), for_src.mT), 1, heads)
    el = sources.times(value, attn_l[:, 0, :, :, None])[..., 0]
    folded = (torch.unflatten(for_dst, 1, heads) * attn_r[:, 0, :, :, None]).sum(2)
    er = destinations.times(destinations.spread(own), folded.mT)
    graph = relations.graph(from_pairs=True, to_pairs=True)
    out = destinations.total(ops.gat_attention(graph, el, er, value, **options[0]))
    return _with_biases(g, out, parts[4])


def _flat(g: TypedGraph, features: Mapping[str, Any], side: int) -> Tensor | None:
    rows = [features.get(name) for name in g._schema.types[side]]
    tensors = [t for t in rows if isinstance(t, Tensor) and t.dim() == 2]
    if [len(t) for t in tensors] != list(g._counts[side]):
        return None
    return torch.cat(tensors) if _one((t.shape[1], t.dtype, t.device) for t in tensors) else None


def run(
    g: TypedGraph,
    layers: Sequence[nn.Module],
    stock: Sequence[type[nn.Module]],
    inputs: Sequence[Mapping[str, Any]],
    named: Keywords,
    aggregate: str,
) -> Tensor | None:
    """`stock` has the classes for GraphConv, SAGEConv and GATConv."""
    kind = type(layers[0])
    if _tracing.is_tracing() or kind not in stock or not all(is_stock(m, kind) for m in layers):
        return None
    x = _flat(g, inputs[SRC], SRC)
    same = not g.is_bipartite and all(inputs[DST].get(k) is t for k, t in inputs[SRC].items())
    own = x if same or kind is stock[0] else _flat(g, inputs[DST], DST)
    if x is None or own is None or x.device != g.device or autocasting(x.device.type):
        return None
    out: Tensor | None = (_graph_conv, _sage_conv, _gat_conv)[stock.index(kind)](
        g, layers, x, own, named
    )
    return out if out is None or aggregate == "sum" else out / per_row(relations_into(g), out)
