"""What the accelerated layers share: deciding whether a call is ours, and finding its graph."""

import warnings
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import _get_current_dispatch_mode
from torch_geometric import EdgeIndex
from torch_geometric.nn import aggr

from edgewise import _devices, _tracing
from edgewise.nn._stock import is_from, is_stock, methods_of
from edgewise.ops._routes import plan_recorder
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
_METHODS = (*_STEPS, "forward", "update", "edge_updater")


def pair(x: Any) -> tuple[Tensor, Any]:
    """The sources' features, and the destinations' or None."""
    return (x, x) if isinstance(x, Tensor) else (x[0], x[1])


class Accelerated:
    """Goes before a PyG layer among the bases of a class that has the same name and state."""

    _reducers: ClassVar[tuple[str, ...]] = tuple(REDUCERS.values())

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG calls this on a copy, and would give our class a `propagate` that ignores an
        explainer's masks. The one that it inherits is right."""

    @classmethod
    def _obstacle(cls, layer: Any) -> str | None:
        """Why a layer, as it is set up now, is not the stock one that the kernels stand for."""
        kind, reducer = cls.__bases__[-1], type(layer.aggr_module)
        if REDUCERS.get(reducer) not in cls._reducers:
            return f"aggr={layer.aggr}"
        if layer.flow != "source_to_target":
            return f"flow={layer.flow}"
        if layer.explain:
            return "it is being explained"
        state = vars(layer)
        replaced = state.keys() & methods_of(kind)
        # PyG itself puts one on the instance when an explanation ends.
        propagate = state.get("propagate")
        if getattr(propagate, "__self__", None) is layer and is_from(propagate, kind):
            replaced.remove("propagate")
        if (
            replaced
            or any(map(state.get, _HOOKS))
            or not all(is_from(getattr(kind, name), kind) for name in _METHODS)
            or not is_stock(layer.aggr_module, reducer, ("__call__", "forward", "reduce"))
        ):
            return "its message passing has hooks or replaced methods"
        return None

    def _edges(self: Any, x: Any, edge_index: Any, size: Any = None) -> Edges | None:
        """None if PyG has to make this call, with a warning unless it is being traced."""
        if _tracing.is_tracing() or isinstance(edge_index, torch.fx.Proxy):
            return None
        sides = pair(x)
        if isinstance(edge_index, EdgeIndex):
            size = size if getattr(self, "add_self_loops", False) else edge_index.sparse_size()
            edge_index = edge_index.as_tensor()
        if reason := self._obstacle(self) or _obstacle_in_call(sides, edge_index):
            self._decline(reason)
            return None
        if edge_index.dim() != 2 or len(edge_index) != 2:
            raise ValueError(f"edge_index must have shape [2, edges], got {list(edge_index.shape)}")
        counts: list[Any] = [None if side is None else side.shape[self.node_dim] for side in sides]
        for at, declared in enumerate(size or ()):
            if None not in (declared, counts[at]) and declared != counts[at]:
                return None  # which PyG refuses in its own words
            counts[at] = declared if counts[at] is None else counts[at]
        return edges_for(self, edge_index, counts[0], counts[0] if counts[1] is None else counts[1])

    def _decline(self, reason: str) -> None:
        message = f"edgewise left a call of {type(self).__name__} on PyG's own code: {reason}"
        warnings.warn(message, stacklevel=4)


def _is_ordinary(tensor: Any) -> bool:
    return type(tensor) in (Tensor, torch.nn.Parameter) and tensor.layout is torch.strided


def _obstacle_in_call(sides: tuple[Any, Any], edge_index: Any) -> str | None:
    if not _is_ordinary(edge_index) or edge_index.dtype not in (torch.int32, torch.int64):
        return "edge_index is not a dense tensor of int32 or int64"
    if not all(x is None or (_is_ordinary(x) and x.is_floating_point()) for x in sides):
        return "x is not a dense floating-point tensor"
    if sides[0] is None or edge_index.device != sides[0].device or edge_index.is_meta:
        return "x and edge_index are not on one real device"
    if _tracing.unwrapped(edge_index).dim() != edge_index.dim():
        return "vmap is mapping over edge_index"
    if _get_current_dispatch_mode() and not plan_recorder():
        return "a dispatch mode is watching"
    if _devices.is_capturing(edge_index.device):
        return "its stream is being captured, and a replay may bring other edges"
    return None
