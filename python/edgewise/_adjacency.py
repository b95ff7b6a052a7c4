"""Where a graph's edges are stored: in the C library, or in eight tensors that a tracer can see.

`Graph._storage` is one of the two, and is all that other modules use of a graph's inside.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from edgewise import _C, _arrays, _devices, _tracing
from edgewise._arrays import DST, EDGE, SRC

Part = Literal["ends", "csr", "csc"]


class Storage:
    """Arrays that it gives are its own: int32, and not to be written."""

    # The C graph, if there is one yet.
    handle: object = None
    # What ops/_typed.py worked out for the last edge types that came with the graph.
    relations: Any = None
    _wide_ends: tuple[Tensor, Tensor] | None = None
    _all_reached: bool | None = None

    def native(self) -> object:
        """The C graph."""
        raise NotImplementedError

    def count(self, target: int) -> int:
        """Of the sources, the destinations or the edges."""
        raise NotImplementedError

    def arrays(self, part: Part) -> list[Tensor]:
        """The two ends, or a layout's offsets, columns and edge ids, wherever they are."""
        raise NotImplementedError

    def end(self, side: int) -> Tensor:
        """The sources or the destinations, on the host."""
        raise NotImplementedError

    def prepared(self) -> TensorStorage:
        raise NotImplementedError

    def degrees(self, side: int, device: torch.device) -> Tensor:
        """Worked out on `device` where that can be done, for a copy from the host would wait."""
        part: Part = "csc" if side == DST else "csr"
        if not _tracing.is_tracing() and self.handle and (found := _devices.find(device)):
            return _arrays.on_device(found, self.handle, part, self.counts())[0].diff()
        return self._degrees(side, part).to(device)

    def _degrees(self, side: int, part: Part) -> Tensor:
        return self.arrays(part)[0].diff()

    def counts(self) -> tuple[int, int, int]:
        return self.count(SRC), self.count(DST), self.count(EDGE)

    def ends_on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Both ends as int64, copied to a device once."""
        if _tracing.is_tracing():
            return self.end(SRC).to(device, torch.int64), self.end(DST).to(device, torch.int64)
        ends = self._wide_ends
        if ends is None or ends[0].device != device:
            with _arrays.ordinary():
                ends = self.end(SRC).long().to(device), self.end(DST).long().to(device)
            self._wide_ends = ends
        return ends

    def reaches_every_destination(self) -> bool:
        if self._all_reached is None:
            with _arrays.ordinary():
                self._all_reached = bool(self._degrees(DST, "csc").all())
        return self._all_reached


class NativeStorage(Storage):
    """A C graph. It gives its arrays on `device` if the library has kernels there."""

    def __init__(self, made: _C._Made, device: torch.device) -> None:
        (self.handle, self._counts), self._device = made, device

    def _resident(self) -> _devices.Device | None:
        return None if torch.compiler.is_compiling() else _devices.find(self._device)

    def _view(self, query: str, side: int) -> list[Tensor]:
        return list(map(_arrays.view, _C.graph_call(query, self.handle, side, None, None)[1]))

    def native(self) -> object:
        return self.handle

    def count(self, target: int) -> int:
        return self._counts[target]

    def arrays(self, part: Part) -> list[Tensor]:
        if device := self._resident():
            return _arrays.on_device(device, self.handle, part, self._counts)
        if part == "ends":
            return [self.end(SRC), self.end(DST)]
        return self._view("layout", DST if part == "csc" else SRC)

    def end(self, side: int) -> Tensor:
        return self._view("ends", side)[0]

    def reaches_every_destination(self) -> bool:
        if self._all_reached is None and (device := self._resident()):
            reached = _arrays.surveys_on(device, self.handle)[DST].reached
            self._all_reached = None if reached < 0 else reached == self._counts[DST]
        return super().reaches_every_destination()

    def _degrees(self, side: int, part: Part) -> Tensor:
        return super()._degrees(side, part) if self._resident() else self._view("degrees", side)[0]

    def prepared(self) -> TensorStorage:
        if device := _devices.find(self._device):
            return TensorStorage(
                _arrays.export_from(device, self.handle, self._counts), self.handle
            )
        return TensorStorage(_arrays.export(self.handle), self.handle)


class TensorStorage(Storage):
    """What `_arrays.export` lists. Counts are read off the tensors, so a tracer sees them vary."""

    def __init__(self, tensors: Sequence[Tensor], handle: object = None) -> None:
        self.tensors, self.handle = list(tensors), handle

    def native(self) -> object:
        """On first need, that which owns the tensors, or else a copy."""
        arrays = [_arrays.readable(array) for array in self.tensors]
        if self.handle is None:
            with _arrays.ordinary():
                self.handle = (
                    _arrays.owner_of(arrays)
                    or _arrays.create(arrays[SRC], arrays[DST], *self.counts()[:2])[0]
                )
        return self.handle

    def count(self, target: int) -> int:
        if target == EDGE:
            return self.tensors[SRC].shape[0]
        return self.tensors[_arrays.offsets_index(target)].shape[0] - 1

    def arrays(self, part: Part) -> list[Tensor]:
        first = _arrays.offsets_index(DST if part == "csc" else SRC)
        return self.tensors[:2] if part == "ends" else self.tensors[first : first + 3]

    def end(self, side: int) -> Tensor:
        return self.tensors[side] if self.tensors[side].is_meta else self.tensors[side].cpu()

    def prepared(self) -> TensorStorage:
        return self

    def reaches_every_destination(self) -> bool:
        """Also true of a graph that is being traced, whose values are not to be looked at."""
        return _tracing.is_traced(self.tensors[SRC]) or super().reaches_every_destination()


def from_edges(src: Tensor, dst: Tensor, num_src: int, num_dst: int) -> Storage:
    """Of traced ids, the traced program builds the graph anew each time that it runs."""
    if _HAS_OPERATOR and (_tracing.is_traced(src) or _tracing.is_traced(dst)):
        return TensorStorage(torch.ops.edgewise.graph_arrays(src, dst, num_src, num_dst))
    return NativeStorage(_arrays.create(src, dst, num_src, num_dst), src.device)


def _graph_arrays(src: Tensor, dst: Tensor, num_src: int, num_dst: int) -> list[Tensor]:
    storage = NativeStorage(_arrays.create(src, dst, num_src, num_dst), src.device)
    return [array.to(src.device) for array in storage.prepared().tensors]


def _fake_graph_arrays(src: Tensor, dst: Tensor, num_src: int, num_dst: int) -> list[Tensor]:
    for name, ids in (("src", src), ("dst", dst)):
        if _arrays.as_ids(name, ids).dim() != 1:
            raise ValueError(f"{name} must have one dimension, got shape {list(ids.shape)}")
    edges = [src.shape[0]] * 2
    sizes = [*edges, num_src + 1, *edges, num_dst + 1, *edges]
    return [src.new_empty(size, dtype=torch.int32) for size in sizes]


# Inductor would give a captured call copies of the graph's arrays, and checking those has to wait.
TAGS = tuple(
    getattr(torch.Tag, tag)
    for tag in ("pt2_compliant_tag", "cudagraph_unsafe")
    if hasattr(torch.Tag, tag)
)
library = torch.library.Library("edgewise", "DEF")  # type: ignore[no-untyped-call]
_HAS_OPERATOR = hasattr(torch.library, "register_fake")  # from PyTorch 2.4
if _HAS_OPERATOR:
    _SCHEMA = "graph_arrays(Tensor src, Tensor dst, SymInt num_src, SymInt num_dst) -> Tensor[]"
    library.define(_SCHEMA, tags=TAGS)  # type: ignore[no-untyped-call]
    library.impl("graph_arrays", _graph_arrays, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake("edgewise::graph_arrays", _fake_graph_arrays, lib=library)
