"""What the layers with a forward of their own share: whether a call is ours, and its graph."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import _get_current_dispatch_mode
from torch_geometric import EdgeIndex
from torch_geometric.nn import aggr

from edgewise import _arrays, _derived, _tracing
from edgewise._arrays import Survey
from edgewise.fusion import _scope
from edgewise.fusion._indices import Indices, Side, graph_from, graph_of, graphs_between
from edgewise.fusion._promise import Promise, fulfil_all
from edgewise.graph import Graph
from edgewise.nn._stock import is_from, is_stock, methods_of
from edgewise.ops._routes import plan_recorder

REDUCERS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
}
# The kernels do all of these at once, so a hook on one, or a replacement for it, would be skipped.
_STEPS = ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
_HOOKS = [f"_{step}_forward{when}_hooks" for step in _STEPS for when in ("_pre", "")]
_METHODS = (*_STEPS, "forward", "update", "edge_updater")


def pair(x: Any) -> tuple[Tensor, Any]:
    """The sources' features, and the destinations' or None."""
    return (x, x) if isinstance(x, Tensor) else (x[0], x[1])


class Edges(NamedTuple):
    src: Side
    dst: Side

    @property
    def graph(self) -> Graph:
        return graph_of(self.src, self.dst)

    def looped(self) -> Graph:
        """In PyG's order: the edges that are not loops, then a loop at each node of both sides."""
        graphs, key = graphs_between(*self), ("looped", self.src.rows, self.dst.rows)
        if key not in graphs:
            with _derived.unseen():
                ends = [self.src.by.ids, self.dst.by.ids]
                loops = torch.arange(min(key[1:]), dtype=ends[0].dtype, device=ends[0].device)
                if (had := graphs.get("loops")) is None:
                    others = (ends[0] != ends[1]).nonzero()[:, 0]
                    ends = [ids[others] for ids in ends]
                elif had:
                    others = _derived.places_of(ends[0] != ends[1], len(ends[0]) - had)
                    ends = [ids[others] for ids in ends]
                surveys = [Survey(side.survey().longest + 1) for side in self]
                graphs[key] = graph_from([torch.cat([e, loops]) for e in ends], key[1:], surveys)
        looped: Graph = graphs[key]
        return looped


def indices_for(layer: object) -> Indices:
    capture = _scope.current()
    return capture.indices if capture else Indices(layer)


class Accelerated:
    """Goes before a PyG layer among the bases of a class that has the same name and state."""

    _reducers: ClassVar[tuple[str, ...]] = tuple(REDUCERS.values())

    _stock: ClassVar[type]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("edgewise."):
            cls._stock = cls.__bases__[-1]

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG calls this on a copy, and would give our class a `propagate` that ignores an
        explainer's masks. The one that it inherits is right."""

    def _is_altered(self: Any) -> bool:
        """Whether it is, as it is set up now, not the stock layer that the kernels stand for."""
        kind, reducer = self._stock, type(self.aggr_module)
        if (
            REDUCERS.get(reducer) not in self._reducers
            or self.flow != "source_to_target"
            or self.explain
        ):
            return True
        state = vars(self)
        replaced = state.keys() & methods_of(kind)
        # PyG itself puts one on the instance when an explanation ends.
        propagate = state.get("propagate")
        if getattr(propagate, "__self__", None) is self and is_from(propagate, kind):
            replaced.remove("propagate")
        return bool(
            replaced
            or any(map(state.get, _HOOKS))
            or not all(is_from(getattr(kind, name), kind) for name in _METHODS)
            or not is_stock(self.aggr_module, reducer, ("__call__", "forward", "reduce"))
        )

    def _edges(self: Any, x: Any, edge_index: Any, size: Any = None) -> Edges | None:
        """None if PyG has to make this call."""
        if _tracing.is_tracing() or isinstance(edge_index, torch.fx.Proxy):
            return None
        sides = pair(x)
        if isinstance(edge_index, EdgeIndex):
            size = size if getattr(self, "add_self_loops", False) else edge_index.sparse_size()
            edge_index = edge_index.as_tensor()
        if self._is_altered() or not _is_ordinary_call(sides, edge_index):
            return None
        if edge_index.dim() != 2 or len(edge_index) != 2:
            raise ValueError(f"edge_index must have shape [2, edges], got {list(edge_index.shape)}")
        counts: list[Any] = [None if side is None else side.shape[self.node_dim] for side in sides]
        for at, declared in enumerate(size or ()):
            if None not in (declared, counts[at]) and declared != counts[at]:
                return None  # which PyG refuses in its own words
            counts[at] = declared if counts[at] is None else counts[at]
        indices = indices_for(self)
        rows = counts[0], counts[0] if counts[1] is None else counts[1]
        if (recorder := plan_recorder()) and recorder.varies(edge_index):
            edge_index.data_ptr()  # which a plan refuses in its own words
        with torch._C.DisableTorchFunction():
            ends = _tracing.unwrapped(edge_index)
            indices.expect(ends)
            with _arrays.ordinary():
                edges = Edges(*(Side(indices.find(ends[at]), rows[at]) for at in range(2)))
        if not (edges.src.fits() and edges.dst.fits()):
            return None  # likewise
        fulfil_all(sides, type(self).__name__)
        if capture := _scope.current():
            capture.region.note("fused", "by edgewise's version of this layer")
        return edges


def _is_ordinary(tensor: Any) -> bool:
    return type(tensor) in (Tensor, torch.nn.Parameter, Promise) and tensor.layout is torch.strided


def _is_ordinary_call(sides: tuple[Any, Any], edge_index: Any) -> bool:
    """vmap may be mapping over the edges."""
    return (
        _is_ordinary(edge_index)
        and edge_index.dtype in (torch.int32, torch.int64)
        and all(x is None or (_is_ordinary(x) and x.is_floating_point()) for x in sides)
        and sides[0] is not None
        and edge_index.device == sides[0].device
        and not edge_index.is_meta
        and _tracing.unwrapped(edge_index).dim() == edge_index.dim()
        and bool(not _get_current_dispatch_mode() or plan_recorder())
    )
