"""A sampled graph on its way from a worker process.

Its features are mostly rows of the loader's graph that nobody has read, so only their ids travel.
Small tensors go by value, for each one in shared memory would hold a file descriptor.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl._types import Place
from edgewise.compat.dgl.frame import _current, _Later

_LARGEST_BY_VALUE = 1 << 18  # bytes


class _RowsOf(NamedTuple):
    place: Place
    name: str
    ids: Any


class _Value:
    """Not an array or a sequence, which PyTorch's loader would convert."""

    def __init__(self, tensor: Tensor) -> None:
        self.array = tensor.numpy()


class _Packed:
    def __init__(self, g: DGLGraph, frames: Mapping[Place, Mapping[str, Any]]) -> None:
        self.bare, self.frames = (
            g._with_frames(lambda frame: frame._with(frame.num_rows, {})),
            frames,
        )


class Transit:
    def __init__(self, parent: Any) -> None:
        self._frames = parent._frames if isinstance(parent, DGLGraph) else {}
        self._values: dict[int, tuple[Tensor, _Value]] = {}

    def _tensor(self, tensor: Tensor) -> Any:
        if (
            tensor.nbytes > _LARGEST_BY_VALUE
            or tensor.dtype not in (torch.int32, torch.int64)
            or not tensor.is_cpu
        ):
            return tensor
        return self._values.setdefault(id(tensor), (tensor, _Value(tensor)))[1]

    def pack(self, item: Any) -> Any:
        if not isinstance(item, DGLGraph):
            return (
                self._tensor(item)
                if type(item) is Tensor and item.layout is torch.strided
                else item
            )
        origins = {
            id(t): (at, name) for at, f in self._frames.items() for name, t in f._columns.items()
        }

        def packed(column: Any) -> Any:
            if isinstance(column, _Later) and id(column.column) in origins:
                return _RowsOf(*origins[id(column.column)], self._tensor(column.ids))
            return self._tensor(column.rows() if isinstance(column, _Later) else column)

        frames = item._frames.items()
        return _Packed(
            item,
            {at: {name: packed(_current(t)) for name, t in f._columns.items()} for at, f in frames},
        )

    def unpack(self, item: Any) -> Any:
        if isinstance(item, _Value):
            return torch.from_numpy(item.array)
        if isinstance(item, _RowsOf):
            frame = self._frames[item.place]
            return _Later(frame._columns[item.name], self.unpack(item.ids), frame.device)
        if not isinstance(item, _Packed):
            return item
        for place, columns in item.frames.items():
            item.bare._frames[place]._columns = {
                name: self.unpack(t) for name, t in columns.items()
            }
        return item.bare
