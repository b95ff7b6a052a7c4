"""What TorchScript sees of this package.

PyG's layers name `SparseTensor` in their signatures, so scripting one compiles that class and the
functions that the layer would call on it. These declarations let that go on working for layers that
are given ordinary tensors.
"""

from typing import Any

import torch
from torch import Tensor


class SparseStorage:
    def __init__(self) -> None:
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")

    def value(self) -> Tensor | None:
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")

    def rowcount(self) -> Tensor:
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")


class SparseTensor:
    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: tuple[int | None, int | None] | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        self.storage = SparseStorage()

    def size(self, dim: int) -> int:
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")

    def nnz(self) -> int:
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")

    def has_value(self) -> bool:
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")

    def is_cuda(self) -> bool:
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")

    def requires_grad(self) -> bool:
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")

    def set_value(self, value: Tensor | None, layout: str | None = None) -> "SparseTensor":
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")

    def fill_value(self, fill_value: float, dtype: torch.dtype | None = None) -> "SparseTensor":
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")

    def coo(self) -> tuple[Tensor, Tensor, Tensor | None]:
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")

    def csr(self) -> tuple[Tensor, Tensor, Tensor | None]:
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")

    def to_torch_sparse_csr_tensor(self, dtype: torch.dtype | None = None) -> Tensor:
        raise RuntimeError("a SparseTensor cannot be used in TorchScript")


def matmul(src: SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
    raise RuntimeError("a SparseTensor cannot be used in TorchScript")


def sum(src: SparseTensor, dim: int | None = None) -> Tensor:
    raise RuntimeError("a SparseTensor cannot be used in TorchScript")


def mul(src: SparseTensor, other: Tensor) -> SparseTensor:
    raise RuntimeError("a SparseTensor cannot be used in TorchScript")


def set_diag(src: SparseTensor, values: Tensor | None = None, k: int = 0) -> SparseTensor:
    raise RuntimeError("a SparseTensor cannot be used in TorchScript")


def fill_diag(src: SparseTensor, fill_value: float, k: int = 0) -> SparseTensor:
    raise RuntimeError("a SparseTensor cannot be used in TorchScript")


def masked_select_nnz(src: SparseTensor, mask: Tensor, layout: str | None = None) -> SparseTensor:
    raise RuntimeError("a SparseTensor cannot be used in TorchScript")


def declare(package: Any) -> None:
    jit: Any = torch.jit
    if jit.script.__module__.startswith("edgewise"):
        return  # this PyTorch has no TorchScript
    for seen in (SparseStorage, SparseTensor):
        real = getattr(package, seen.__name__)
        jit.script(seen)
        jit._state._add_script_class(real, jit._state._get_script_class(seen))
        real._jit_override_qualname = jit._script._qualified_name(seen)
    for function in (matmul, sum, mul, set_diag, fill_diag, masked_select_nnz):
        getattr(package, function.__name__).__prepare_scriptable__ = lambda seen=function: seen
