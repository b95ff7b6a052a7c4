"""What the accelerated layers share: deciding whether a call is ours, and finding its graph."""

import warnings
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import aggr

from edgewise.pyg._cache import Edges, edges_for

REDUCERS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "max",
    aggr.MinAggregation: "min",
}
# The kernels do all of these at once, so a hook on one, or a replacement for it, would be skipped.
_STEPS = ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
_HOOKS = [f"_{step}_forward{when}_hooks" for step in _STEPS for when in ("_pre", "")]
_METHODS = ("forward", "message", "aggregate", "update", "edge_update")


def pair(x: Any) -> tuple[Tensor, Any]:
    """The sources' features, and the destinations' or None."""
    return (x, x) if isinstance(x, Tensor) else (x[0], x[1])


class Accelerated:
    """Goes before a PyG layer among the bases of a class that has the same name and state."""

    _reducers: ClassVar[tuple[str, ...]] = tuple(REDUCERS.values())

    @classmethod
    def _obstacle(cls, layer: Any) -> str | None:
        """Why a layer, as it is set up now, cannot use the kernels."""
        if REDUCERS.get(type(layer.aggr_module)) not in cls._reducers:
            return f"aggr={layer.aggr}"
        if layer.flow != "source_to_target":
            return f"flow={layer.flow}"
        if layer.explain:
            return "it is being explained"
        state = vars(layer)
        if any(map(state.get, _HOOKS)) or any(name in state for name in _METHODS):
            return "its message passing has hooks or replaced methods"
        return None

    def _edges(self: Any, x: Any, edge_index: Any, size: Any = None) -> Edges | None:
        """None, after a warning, if PyG has to make this call."""
        if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
            return None
        src, dst = pair(x)
        if isinstance(edge_index, EdgeIndex):
            size, edge_index = edge_index.sparse_size(), edge_index.as_tensor()
        reason = self._obstacle(self)
        dense = type(edge_index) is Tensor and edge_index.layout is torch.strided
        if not dense or edge_index.dtype not in (torch.int32, torch.int64):
            reason = "edge_index is not a dense tensor of int32 or int64"
        elif edge_index.dim() != 2 or len(edge_index) != 2:
            raise ValueError(f"edge_index must have shape [2, edges], got {list(edge_index.shape)}")
        elif not src.is_floating_point():
            reason = "x is not floating point"
        if reason:
            self._decline(reason)
            return None
        counts: list[Any] = [
            None if side is None else side.shape[self.node_dim] for side in (src, dst)
        ]
        for at, declared in enumerate(size or ()):
            if None not in (declared, counts[at]) and declared != counts[at]:
                raise ValueError(f"size[{at}] must be {counts[at]}, as x has it, got {declared}")
            counts[at] = declared if counts[at] is None else counts[at]
        return edges_for(self, edge_index, counts[0], counts[0] if counts[1] is None else counts[1])

    def _decline(self, reason: str) -> None:
        message = f"edgewise left a call of {type(self).__name__} on PyG's own code: {reason}"
        warnings.warn(message, stacklevel=4)
