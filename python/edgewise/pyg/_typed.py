"""PyG's layers that loop over types, as typed products."""

from typing import Any

import torch
import torch_geometric
from torch import Tensor
from torch.nn.functional import gelu
from torch_geometric import nn as pyg

from edgewise import _derived, _tracing, ops
from edgewise.fusion._indices import Index, Side, graphs_between
from edgewise.graph import Graph
from edgewise.nn._steps import add_bias
from edgewise.nn._stock import is_stock
from edgewise.ops._operands import autocasting
from edgewise.ops._routes import plan_recorder
from edgewise.ops._typed import Relations
from edgewise.pyg._layer import REDUCERS, Accelerated, Edges, indices_for, pair


def _is_plain(rows: Any, weight: Tensor) -> bool:
    """Whether a product of the two is one that PyTorch would make, in their own dtype."""
    lazy = isinstance(weight, torch.nn.parameter.UninitializedParameter)
    return not lazy and rows.dtype is weight.dtype and not autocasting(rows.device.type)


class RGCNConv(Accelerated, pyg.RGCNConv):  # type: ignore[misc]
    def _types(self, x: Any, edge_type: Any, edges: Edges) -> Index | None:
        src, dst = pair(x)
        if dst is None or self.num_blocks is not None or not _is_plain(src, self.weight):
            return None
        if type(edge_type) is not Tensor or edge_type.dtype not in (torch.int32, torch.int64):
            return None
        if edge_type.shape != edges.src.by.ids.shape or edge_type.device != src.device:
            return None
        if src.dim() != 2 or not edges.dst.rows or _tracing.in_transform():
            return None
        if (recorder := plan_recorder()) and recorder.varies(edge_type):
            return None
        with torch._C.DisableTorchFunction():
            types = indices_for(self).find(edge_type)
        return types if Side(types, self.num_relations).fits() else None

    def _averages_across_relations(self, types: Index) -> bool:
        """Where PyG chooses pyg-lib's product, its mean is over all of a node's edges together."""
        if not torch_geometric.typing.WITH_SEGMM or self.num_bases is not None:
            return False
        backend = torch_geometric.backend
        if backend.use_segment_matmul is not None:
            return bool(backend.use_segment_matmul)
        longest = int(Side(types, self.num_relations).degrees().max())
        sizes = self.num_relations, longest, *self.weight.shape[1:]
        return bool(backend.use_segment_matmul_heuristic(*sizes))

    def forward(self, x: Any, edge_index: Any, edge_type: Tensor | None = None) -> Any:
        edges = None if x is None else self._edges(x, edge_index)
        if edges is None or (types := self._types(x, edge_type, edges)) is None:
            return super().forward(x, edge_index, edge_type)
        src, dst = pair(x)
        weight = self.weight
        if self.num_bases is not None:
            weight = (self.comp @ weight.flatten(1)).view(-1, *weight.shape[1:])
        reduce = REDUCERS[type(self.aggr_module)]
        together = reduce == "mean" and self._averages_across_relations(types)
        out = ops.typed_spmm(
            edges.graph, src, weight, types.ids, None, "sum" if together else reduce
        )
        out = out / edges.dst.degrees().clamp(min=1)[:, None] if together else out
        out = out if self.root is None else torch.addmm(out, dst, self.root)
        out = add_bias(out, self.bias)
        return out.to(torch.promote_types(out.dtype, torch.get_default_dtype()))


def _relations(edges: Edges, layout: tuple[tuple[int, ...], ...], nodes: int) -> Relations | None:
    """`layout` has, for each relation, its number of edges, then the start and the count of its
    sources and of its destinations. None if an id is outside its type."""
    known = graphs_between(*edges)
    if (key := (layout, nodes)) not in known:
        with _derived.unseen():
            table = torch.tensor(layout, device=edges.src.by.ids.device)
            types = torch.repeat_interleave(table[:, 0], output_size=len(edges.src.by.ids))
            starts, counts = table[:, 1::2].T[:, types], table[:, 2::2].T[:, types]
            ends = torch.stack([side.by.ids for side in edges])
            known[key] = None
            if (ends < counts).all():
                src, dst = ends + starts
                known[key] = Relations(Graph(src, dst, nodes), types, len(layout))
    relations: Relations | None = known[key]
    return relations


class HGTConv(Accelerated, pyg.HGTConv):  # type: ignore[misc]
    """PyG maps every node's key and value for each relation of its type. Here that is done only
    where the node has an edge in the relation."""

    def _is_ours(self, x_dict: Any, edge_index_dict: Any) -> bool:
        # PyG takes the relations to come in the order of its metadata, and so must we.
        numbers = [self.edge_types_map.get(relation, -1) for relation in edge_index_dict]
        return (
            bool(numbers)
            and [0, *numbers] == sorted([0, *numbers])
            and not (_tracing.is_tracing() or _tracing.in_transform() or plan_recorder())
            and all(
                type(ends) is Tensor and ends.layout is torch.strided and ends.shape[:-1] == (2,)
                for ends in edge_index_dict.values()
            )
            and all(r[0] in x_dict and r[-1] in x_dict for r in edge_index_dict)
            and all(t in self.kqv_lin.lins for t in x_dict)
            and all(isinstance(x, Tensor) and x.dim() == 2 for x in x_dict.values())
            and all(
                is_stock(lin, pyg.HeteroLinear, ("forward", "forward_naive"))
                and lin.bias is None
                and all(_is_plain(x, lin.weight) for x in x_dict.values())
                for lin in (self.k_rel, self.v_rel)
            )
        )

    def _relations(self, x_dict: Any, edge_index_dict: Any) -> Relations | None:
        if not self._is_ours(x_dict, edge_index_dict):
            return None
        spans, nodes = {}, 0
        for name, x in x_dict.items():
            spans[name], nodes = (nodes, len(x)), nodes + len(x)
        largest = max(x_dict.values(), key=len)
        if (edges := self._edges(largest, torch.cat([*edge_index_dict.values()], 1))) is None:
            return None
        layout = [(e.shape[1], *spans[r[0]], *spans[r[-1]]) for r, e in edge_index_dict.items()]
        return _relations(edges, tuple(layout), nodes)

    def forward(self, x_dict: Any, edge_index_dict: Any) -> Any:
        if (relations := self._relations(x_dict, edge_index_dict)) is None:
            return super().forward(x_dict, edge_index_dict)
        mapped = self.kqv_lin(x_dict)
        rows = torch.cat([mapped[name] for name in x_dict])
        key, query, value = torch.unflatten(rows, 1, (3, self.heads, -1)).unbind(1)
        # The matrices lie head by head, and within a head relation by relation.
        numbers = [self.edge_types_map[relation] for relation in edge_index_dict]
        for_keys, for_values = (
            lin.weight.unflatten(0, (self.heads, -1)).transpose(0, 1)[numbers]
            for lin in (self.k_rel, self.v_rel)
        )
        priors = torch.cat([self.p_rel["__".join(relation)] for relation in edge_index_dict])
        out = relations.attend(query, key, value, for_keys * priors[..., None, None], for_values)
        parts = zip(x_dict, torch.split(out.flatten(1), [*map(len, x_dict.values())]), strict=True)
        mapped = self.out_lin({t: gelu(part) for t, part in parts if t in self.dst_node_types})
        results = {t: mapped[t] for t in x_dict if t in self.dst_node_types}
        for name, out in results.items():
            if out.shape[-1] == x_dict[name].shape[-1]:
                results[name] = torch.lerp(x_dict[name], out, self.skip[name].sigmoid())
        return results


LAYERS = (RGCNConv, HGTConv)
