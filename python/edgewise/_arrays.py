"""Between a C graph and tensors: reading users' ids, and viewing the graph's own arrays."""

import contextlib
import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from edgewise import _C, _devices, _tracing
from edgewise._devices import ordinary as ordinary

SRC, DST, EDGE = _C.SRC, _C.DST, _C.EDGE
MAX_COUNT = 2**31 - 1

Ids: TypeAlias = "Tensor | np.ndarray[Any, Any] | Sequence[int]"


def as_count(name: str, value: Any) -> int:
    if torch.compiler.is_compiling() or isinstance(value, torch.SymInt):
        return value  # type: ignore[no-any-return]
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    if not 0 <= count <= MAX_COUNT:
        raise ValueError(f"{name} must be from 0 to {MAX_COUNT}, got {count}")
    return count


def as_ids(name: str, ids: Ids) -> Tensor:
    """An int32 or int64 tensor, which may share memory with `ids`."""
    if not isinstance(ids, Tensor):
        array = np.asarray(ids)
        if array.dtype.kind not in "iu" and array.size:
            raise TypeError(f"{name} must hold integers, got {array.dtype}")
        dtype = np.int32 if array.dtype == np.int32 else np.int64
        array = np.require(array, dtype, ["C", "W"])
        with ordinary() if _tracing.is_tracing() else contextlib.nullcontext():
            return torch.from_numpy(array)
    if ids.dtype is not torch.int64 and ids.dtype is not torch.int32:
        raise TypeError(f"{name} must be int32 or int64, got {ids.dtype}")
    return ids


def readable(ids: Tensor) -> Tensor:
    """For C to read. What C makes of them would be a constant to a tracer, so it gets none."""
    if _tracing.is_traced(ids) and not torch.compiler.is_dynamo_compiling():
        raise RuntimeError(
            "edgewise cannot answer this for ids that are being traced, for the answer would be "
            "fixed at this call's: do it outside the traced function"
        )
    return _tracing.unwrapped(ids)


def on_host(ids: Tensor) -> Tensor:
    return readable(ids.cpu())


class _Memory:
    """Library memory as NumPy sees it. The tensor made from it keeps its owner alive."""

    def __init__(self, owner: object, address: int, count: int, size: int) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": (count,),
            "typestr": np.dtype(f"i{size}").str,
            "data": (address, False),
        }

    def tensor(self) -> Tensor:
        return torch.from_numpy(np.asarray(self))


def view(ids: "_C._Ids") -> Tensor:
    return _Memory(*ids).tensor()


def array(ids: "_C._Ids") -> "np.ndarray[Any, Any]":
    return np.asarray(_Memory(*ids))


def offsets_index(side: int) -> int:
    """Where a side's offsets, columns and edge ids start in the list that `export` makes."""
    return 2 + 3 * side


class _Owner:
    def __init__(self, handle: object) -> None:
        self.handle = handle

    def __reduce__(self) -> tuple[Any, ...]:
        """A tensor's attributes are copied and pickled with it, but a copy is no graph's own."""
        return bool, ()


# The graphs whose arrays are out as tensors, by where those arrays are.
_exported: "weakref.WeakValueDictionary[tuple[int, ...], _Owner]" = weakref.WeakValueDictionary()


def _key(arrays: Sequence[Tensor]) -> tuple[int, ...]:
    return tuple(number for array in arrays for number in (array.data_ptr(), array.numel()))


def _registered(arrays: list[Tensor], handle: object) -> list[Tensor]:
    """A graph may be exported many times, and stays known while any of those lists lives."""
    vars(arrays[offsets_index(SRC)])["_graph"] = _exported.setdefault(_key(arrays), _Owner(handle))
    return arrays


def export(handle: object) -> list[Tensor]:
    """Views of the sources, the destinations, the layout by source and that by destination."""
    memory = [
        _Memory(*ids)
        for call in ("ends", "layout")
        for side in (SRC, DST)
        for ids in _C.graph_call(call, handle, side, None, None)[1]
    ]
    with ordinary():
        return _registered([block.tensor() for block in memory], handle)


def on_device(
    device: _devices.Device, handle: object, part: str, counts: Sequence[int]
) -> list[Tensor]:
    """Views of the "ends", "csr" or "csc" there, which is built if need be, with no wait."""
    sizes = (
        [counts[EDGE]] * 2
        if part == "ends"
        else [counts[part == "csc"] + 1, counts[EDGE], counts[EDGE]]
    )
    with ordinary():
        addresses = _C.device_call(part, device.place(handle))
        return [
            device.ids_at(address, size) for address, size in zip(addresses, sizes, strict=False)
        ]


def export_from(device: _devices.Device, handle: object, counts: Sequence[int]) -> list[Tensor]:
    """As `export`, on a device."""
    _C.device_call("prepare", device.place(handle))
    arrays = [
        array
        for part in ("ends", "csr", "csc")
        for array in on_device(device, handle, part, counts)
    ]
    with ordinary():
        return _registered(arrays, handle)


def _made_by(
    maker: Callable[..., "_C._Made"], first: Tensor, second: Tensor, *counts: int
) -> "_C._Made":
    """Where the ids are, if the library has kernels there."""
    device = _devices.find(first.device)
    if device and second.device == first.device:
        first, second = readable(first), readable(second)
        with ordinary():
            return maker(*_devices.strided((first, second)), *counts, device.place())
    return maker(on_host(first), on_host(second), *counts, None)


create = functools.partial(_made_by, _C.graph_create)
create_from_csr = functools.partial(_made_by, _C.graph_from_csr)


class Survey(NamedTuple):
    """As `ew_survey`: what is known of one end of a graph's edges before they are sorted."""

    longest: int
    reached: int = -1
    sorted: bool = False


def surveys_on(device: _devices.Device, handle: object) -> list[Survey]:
    with ordinary():
        return [Survey(*found) for found in _C.device_call("surveys", device.place(handle))]


def trust(ends: Sequence[Tensor], counts: Sequence[int], surveys: Sequence[Survey]) -> "_C._Made":
    """As `create`, for ids that are known to be in range. A device is not waited for."""
    device = _devices.find(ends[SRC].device)
    if device is None:
        return create(ends[SRC], ends[DST], *counts[:EDGE])
    with ordinary():
        return _C.graph_trust(*_devices.strided(ends), *counts[:EDGE], *surveys, device.place())


def owner_of(arrays: Sequence[Tensor]) -> object | None:
    """The live C graph that such a list came from, with any better row order that it has found."""
    owner = _exported.get(_key(arrays))
    return owner and owner.handle


def handle_of(arrays: Sequence[Tensor], device: torch.device) -> object:
    """That, or else one for a call on `device`, which may borrow the arrays: hold on to them."""
    if owner := owner_of(arrays):
        return owner
    if device.type == arrays[SRC].device.type == "cpu":
        return _C.graph_borrow(*arrays)[0]
    return create(
        arrays[SRC], arrays[DST], *(len(arrays[offsets_index(side)]) - 1 for side in (SRC, DST))
    )[0]
