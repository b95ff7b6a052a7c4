"""The pieces of DGL's binary files: little-endian numbers, counted lists, strings and tensors."""

import math
import os
import struct
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO, TypeVar

import torch
from torch import Tensor

from edgewise.compat.dgl.base import DGLError

T = TypeVar("T")

_TENSOR = 0xDD5E40F096B4A13F
# A reserved word; the device's type and index; the rank; the dtype's kind, bits and lanes.
_TENSOR_HEAD = "QiiiBBH"
_CPU, _MAX_RANK = 1, 64
_DTYPES = {
    **{(0, bits): getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{(2, bits): getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    (1, 8): torch.uint8,
    (4, 16): torch.bfloat16,
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()} | {torch.bool: (1, 8)}
# DGL writes 0 in the reserved word and never looks at it. Ours has these flags above a CRC-32.
_HAS_CHECKSUM, _IS_BOOL = 1 << 32, 1 << 33


class Reader:
    """Nothing is allocated before the file is known to hold that many bytes."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size = file, os.fstat(file.fileno()).st_size

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise DGLError(
                f"{self.file.name} is truncated or damaged: {problem}, near byte {self.file.tell()}"
            )

    def _expect_bytes(self, count: int) -> None:
        self.require(0 <= count <= self.size - self.file.tell(), "it ends too soon")

    def seek(self, position: int) -> None:
        self.require(0 <= position <= self.size, "an offset leads outside it")
        self.file.seek(position)

    def raw(self, count: int) -> bytes:
        self._expect_bytes(count)
        return self.file.read(count)

    def numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack("<" + layout, self.raw(struct.calcsize("<" + layout)))

    def word(self) -> int:
        return self.numbers("Q")[0]

    def magic(self, expected: int, what: str) -> None:
        self.require(self.word() == expected, f"expected {what}")

    def list_of(self, item: Callable[[], T]) -> list[T]:
        count = self.word()
        self._expect_bytes(8 * count)
        return [item() for _ in range(count)]

    def string(self) -> str:
        raw = self.raw(self.word())
        text = raw.decode(errors="replace")
        self.require(text.encode() == raw, "a name is not UTF-8")
        return text

    def tensor(self) -> Tensor:
        self.magic(_TENSOR, "a tensor")
        reserved, _, _, rank, kind, bits, lanes = self.numbers(_TENSOR_HEAD)
        known = 0 <= rank <= _MAX_RANK and (kind, bits) in _DTYPES and lanes == 1
        self.require(known, "a tensor's rank or dtype is unknown")
        *shape, size = self.numbers(f"{rank + 1}Q")
        sound = size == math.prod(shape) * bits // 8 and math.prod(filter(None, shape)) < 2**60
        self.require(sound, "a tensor's shape and size disagree")
        self._expect_bytes(size)
        tensor = torch.empty(shape, dtype=_DTYPES[kind, bits], device="cpu")
        memory = _memory(tensor)
        self.require(self.file.readinto(memory) == size, "it ends too soon")  # type: ignore[attr-defined]
        is_bool = bool(reserved & _IS_BOOL)
        self.require(not reserved or reserved == _seal(memory, is_bool), "a checksum is wrong")
        return tensor.bool() if is_bool else tensor

    def tensors(self) -> dict[str, Tensor]:
        return dict(self.list_of(lambda: (self.string(), self.tensor())))


def _memory(tensor: Tensor) -> Any:
    """A contiguous tensor's bytes."""
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8).numpy()


def _seal(memory: Any, is_bool: bool) -> int:
    return zlib.crc32(memory) | _HAS_CHECKSUM | _IS_BOOL * is_bool


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def numbers(self, layout: str, *values: int) -> None:
        self.file.write(struct.pack("<" + layout, *values))

    def words(self, *values: int) -> None:
        self.numbers(f"{len(values)}Q", *values)

    def list_of(self, item: Callable[[T], None], values: Sequence[T]) -> None:
        self.words(len(values))
        for value in values:
            item(value)

    def string(self, text: str) -> None:
        self.words(len(text.encode()))
        self.file.write(text.encode())

    def tensor(self, tensor: Tensor) -> None:
        memory = _memory(tensor.detach().cpu().resolve_neg().contiguous())
        reserved = _seal(memory, tensor.dtype is torch.bool)
        self.words(_TENSOR)
        self.numbers(_TENSOR_HEAD, reserved, _CPU, 0, tensor.dim(), *_CODES[tensor.dtype], 1)
        self.words(*tensor.shape, memory.nbytes)
        self.file.write(memory)

    def tensors(self, named: Mapping[str, Tensor]) -> None:
        self.words(len(named))
        for name, tensor in named.items():
            if not isinstance(name, str) or not isinstance(tensor, Tensor):
                raise DGLError(
                    f"expected tensors named by strings, got {name!r}: {type(tensor).__name__}"
                )
            if tensor.dtype not in _CODES or tensor.layout is not torch.strided:
                raise DGLError(f"{name!r} cannot be saved as {tensor.dtype} in {tensor.layout}")
            self.string(name)
            self.tensor(tensor)
