"""On a GPU or an NPU, an index is checked and sorted once, as a graph that its tensor keeps."""

from typing import Any

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from edgewise import _C, _devices, _tracing
from edgewise._arrays import DST
from edgewise._derived import unseen
from edgewise.graph import Graph
from edgewise.ops._routes import DISPATCHER

# By the tensor that an index is a view of, which for an edge list serves two.
_kept: Any = WeakIdKeyDictionary()
_MOST_VIEWS = 4


def grouping(index: Any, rows: int, value: Any) -> Graph | None:
    """With a loop at `index[i]` as edge `i`. None if the operator has to look at the index."""
    if not isinstance(value, Tensor) or (value.is_cpu and "cpu" not in _devices.ADAPTERS):
        return None
    if _tracing.is_tracing() or type(index) is not Tensor:
        return None
    device = value.device
    if device.type not in _devices.ADAPTERS or hasattr(_tracing.function_mode(), "intercept"):
        return None
    usable = index.device == device and index.dim() == 1 and index.numel() and value.dim()
    if not usable or _C.route(True, value, index) == DISPATCHER or _devices.is_capturing(device):
        return None
    if not (_devices.find(device) and value.is_floating_point()):
        return None
    graphs = _kept.setdefault(index if index._base is None else index._base, {})
    key = index.storage_offset(), index.shape, index.stride(), rows
    with unseen():
        # A write through `.data`, or by a replay, leaves no trace, so the ids are compared.
        graph: Graph | None = graphs.get(key)
        if graph is not None and (graph._storage.arrays("ends")[DST] == index).all():
            return graph
        try:
            graph = Graph(index, index, rows)
        except (TypeError, ValueError):
            return None
    if len(graphs) >= _MOST_VIEWS:
        graphs.clear()
    graphs[key] = graph
    return graph
