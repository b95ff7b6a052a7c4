"""Large outputs on the CPU reuse the memory of earlier ones that are gone.

src/base/reuse.h says why. An output is an ordinary tensor, on a storage of exactly its size, so
saving it writes nothing of another's. That is why only equal sizes are reused here.
"""

from __future__ import annotations

import collections
import ctypes
import math
import os
import sys
import threading
from typing import Any

import torch
from torch import Tensor

from edgewise import _C

_MOST_KEPT = 64


def _read_use_count(storage: int) -> int:
    """Older CPU builds of PyTorch have no call for it. In them it follows the vtable pointer."""
    return ctypes.c_uint32.from_address(storage + ctypes.sizeof(ctypes.c_void_p)).value


# Where the count cannot be known, nothing is ever idle.
_use_count = getattr(
    torch._C, "_storage_Use_Count", _read_use_count if torch.__version__ < "2.6" else lambda _: 0
)


class _Kept:
    def __init__(self, storage: Any) -> None:
        self.storage, self.size, self._address = storage, storage.nbytes(), storage.data_ptr()

    def references(self) -> int:
        return sys.getrefcount(self.storage)

    def is_idle(self) -> bool:
        """No tensor is on it, and nobody else has the storage itself."""
        return bool(_use_count(self.storage._cdata) == 1 and self.references() == _ALONE)

    def is_intact(self) -> bool:
        """It may have been resized, given to NumPy, or moved into memory that is shared."""
        own = self.storage
        return bool(
            (own.nbytes(), own.data_ptr()) == (self.size, self._address) and own.resizable()
        )


_ALONE = _Kept(torch.empty(0, device="cpu").untyped_storage()).references()


class _Pool:
    def __init__(self) -> None:
        self._lock, self._kept = threading.Lock(), list[_Kept]()  # the latest last
        self._sizes = collections.deque[int](maxlen=4 * _MOST_KEPT)

    def empty(
        self, like: Tensor, shape: tuple[int, ...], dtype: torch.dtype
    ) -> tuple[Tensor, bool]:
        """And whether its pages may be yet to be faulted in."""
        size = math.prod(shape) * dtype.itemsize
        if size > _C.reuse_limit or not self._lock.acquire(blocking=False):
            return like.new_empty(shape, dtype=dtype), True
        try:
            return self._empty(like, shape, dtype, size)
        finally:
            self._lock.release()

    def _empty(
        self, like: Tensor, shape: Any, dtype: torch.dtype, size: int
    ) -> tuple[Tensor, bool]:
        for kept in reversed(self._kept):
            if kept.size == size and kept.is_idle() and kept.is_intact():
                self._kept.remove(kept)
                self._kept.append(kept)
                tensor: Any = like.new_empty(0, dtype=dtype)
                return tensor.set_(kept.storage, 0, shape), False
        if size not in self._sizes:
            # The program has moved on, or its sizes vary as those of mini-batches do.
            self._sizes.append(size)
            self._kept = [kept for kept in self._kept if not kept.is_idle()]
            return like.new_empty(shape, dtype=dtype), True
        self._make_room(size)
        tensor = like.new_empty(shape, dtype=dtype)
        self._kept.append(_Kept(tensor.untyped_storage()))
        return tensor, True

    def _make_room(self, size: int) -> None:
        while (
            len(self._kept) >= _MOST_KEPT or size + sum(k.size for k in self._kept) > _C.reuse_limit
        ):
            del self._kept[0]

    def clear(self) -> None:
        with self._lock:
            self._kept = []


_pool = _Pool()


def register() -> None:
    _C.use_outputs(_pool.empty)
    os.register_at_fork(after_in_child=lambda: vars(_pool).update(vars(_Pool())))


def empty_cache() -> None:
    """Frees the memory that edgewise keeps on the host for later calls.

    edgewise keeps large buffers that are no longer in use, because reusing one is faster than
    getting fresh memory. Tensors and graphs that are still in use are not affected.

    Examples:
        >>> ew.empty_cache()
    """
    _pool.clear()
    _C.empty_cache()
