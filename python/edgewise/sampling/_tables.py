"""Node data as rows of bytes, which a background thread can move without PyTorch's threads."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edgewise import _C, _arrays
from edgewise.ops._primitive import expect_tensor

Array: TypeAlias = NDArray[Any]
_LINE = 64


def take(table: Array, rows: Array) -> Array:
    """Into memory that the library reuses, from the start of a cache line."""
    shape = len(rows), *table.shape[1:]
    size = math.prod(shape) * table.itemsize
    room = _C.blank((size + _LINE + 3) // 4)
    taken = _arrays.array(room).view(np.uint8)[-room[1] % _LINE :][:size].view(table.dtype)
    taken = taken.reshape(shape)
    _C.copy_rows(taken, None, table, rows)
    return taken


class Table:
    def __init__(self, name: str, tensor: Tensor, rows: int) -> None:
        expect_tensor(name, tensor)
        if tensor.requires_grad or not tensor.is_cpu or tensor.layout is not torch.strided:
            raise ValueError(
                f"{name} must be a dense tensor on the CPU that needs no gradient; index any other "
                "with batch.nodes"
            )
        if tensor.shape[:1] != (rows,):
            raise ValueError(f"{name} must have {rows} rows, got shape {list(tensor.shape)}")
        self.dtype, self.shape = tensor.dtype, tuple(tensor.shape[1:])
        self.bytes = self.blank(rows) if not tensor.numel() else _as_bytes(tensor)

    def blank(self, rows: int) -> Array:
        return np.empty((rows, math.prod(self.shape) * self.dtype.itemsize), np.uint8)

    def tensor(self, rows: Array) -> Tensor:
        if not rows.size:
            return torch.empty((len(rows), *self.shape), dtype=self.dtype, device="cpu")
        return torch.from_numpy(rows.reshape(-1)).view(self.dtype).view(len(rows), *self.shape)


def _as_bytes(tensor: Tensor) -> Array:
    flat = tensor.resolve_conj().resolve_neg().contiguous().as_strided((tensor.numel(),), (1,))
    return flat.view(torch.uint8).numpy().reshape(len(tensor), -1)


def tables_of(features: Mapping[str, Tensor] | None, rows: int) -> dict[str, Table]:
    if features is not None and not isinstance(features, Mapping):
        raise TypeError(
            f"features must map names to tensors, as in {{'x': x}}, got {type(features).__name__}"
        )
    return {
        name: Table(f"features[{name!r}]", tensor, rows)
        for name, tensor in (features or {}).items()
    }
