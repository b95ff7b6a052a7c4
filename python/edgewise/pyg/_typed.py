"""PyG's layers that loop over types, as typed products."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn as pyg

from edgewise import _tracing, ops
from edgewise.fusion._indices import Index, Side
from edgewise.nn._steps import add_bias
from edgewise.nn._stock import is_stock
from edgewise.ops import _fused
from edgewise.ops._operands import autocasting
from edgewise.ops._routes import plan_recorder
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

    def forward(self, x: Any, edge_index: Any, edge_type: Tensor | None = None) -> Any:
        edges = None if x is None else self._edges(x, edge_index)
        if edges is None or (types := self._types(x, edge_type, edges)) is None:
            return super().forward(x, edge_index, edge_type)
        src, dst = pair(x)
        weight = self.weight
        if self.num_bases is not None:
            weight = (self.comp @ weight.flatten(1)).view(-1, *weight.shape[1:])
        reduce = REDUCERS[type(self.aggr_module)]
        out = ops.typed_spmm(edges.graph, src, weight, types.ids, reduce=reduce)
        out = out if self.root is None else torch.addmm(out, dst, self.root)
        out = add_bias(out, self.bias)
        return out.to(torch.promote_types(out.dtype, torch.get_default_dtype()))


class HGTConv(Accelerated, pyg.HGTConv):  # type: ignore[misc]
    """Its message is fused as any other is. This only spares its keys and values a sort by type."""

    def _construct_src_node_feat(self, k_dict: Any, v_dict: Any, edge_index_dict: Any) -> Any:
        maps = ((k_dict, self.k_rel), (v_dict, self.v_rel))
        # PyG takes the relations to come in the order of its metadata, and so must we.
        numbers = [self.edge_types_map[relation] for relation in edge_index_dict]
        if (
            not numbers
            or numbers != sorted(numbers)
            or not all(
                is_stock(lin, pyg.HeteroLinear, ("forward", "forward_naive"))
                and lin.bias is None
                and all(_is_plain(x, lin.weight) and _fused.can_run(x) for x in rows.values())
                for rows, lin in maps
            )
        ):
            return super()._construct_src_node_feat(k_dict, v_dict, edge_index_dict)
        offsets, total = {}, 0
        for relation in edge_index_dict:
            offsets[relation], total = total, total + len(k_dict[relation[0]])
        results = []
        for rows, lin in maps:
            # The matrices lie head by head, and within a head relation by relation.
            matrices = lin.weight.unflatten(0, (self.heads, -1)).unbind(1)
            products = [
                torch.bmm(
                    rows[relation[0]].transpose(0, 1), matrices[self.edge_types_map[relation]]
                )
                for relation in edge_index_dict
            ]
            results.append(torch.cat([product.transpose(0, 1) for product in products]))
        return *results, offsets


LAYERS = (RGCNConv, HGTConv)
