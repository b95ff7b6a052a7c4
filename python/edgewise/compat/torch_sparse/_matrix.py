"""A sparse matrix's shape, values and conversions. `tensor.py` adds what is computed with it."""

from __future__ import annotations

from functools import partialmethod
from typing import Any, TypeVar

import torch
from torch import Tensor

from edgewise.compat.torch_sparse.storage import Pattern, SparseStorage

_Self = TypeVar("_Self", bound="Matrix")


class Matrix:
    """Without values, every entry counts as 1."""

    storage: SparseStorage

    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: Any = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        flags = {"is_sorted": is_sorted, "trust_data": trust_data}
        self.storage = SparseStorage(row, rowptr, col, value, sparse_sizes, **flags)  # type: ignore[arg-type]

    @classmethod
    def from_storage(cls: type[_Self], storage: SparseStorage) -> _Self:
        made = cls.__new__(cls)
        made.storage = storage.copy()
        return made

    @classmethod
    def from_edge_index(
        cls: type[_Self],
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        sparse_sizes: Any = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> _Self:
        return cls(
            edge_index[0], None, edge_index[1], edge_attr, sparse_sizes, is_sorted, trust_data
        )

    @classmethod
    def from_dense(cls: type[_Self], mat: Tensor, has_value: bool = True) -> _Self:
        row, col = (mat[..., None] != 0).flatten(2).any(2).nonzero().T
        return cls(row, None, col, mat[row, col] if has_value else None, mat.shape[:2], True, True)

    @classmethod
    def from_torch_sparse_coo_tensor(
        cls: type[_Self], mat: Tensor, has_value: bool = True
    ) -> _Self:
        mat = mat.to_sparse_coo().coalesce()  # type: ignore[no-untyped-call]
        return cls.from_edge_index(
            mat.indices(), mat.values() if has_value else None, mat.shape[:2]
        )

    @classmethod
    def from_torch_sparse_csr_tensor(
        cls: type[_Self], mat: Tensor, has_value: bool = True
    ) -> _Self:
        offsets, columns = mat.crow_indices().long(), mat.col_indices().long()
        return cls(None, offsets, columns, mat.values() if has_value else None, mat.shape[:2], True)

    @classmethod
    def from_scipy(cls: type[_Self], mat: Any, has_value: bool = True) -> _Self:
        mat = mat.tocsr().tocoo()
        row, col, value = map(torch.tensor, (mat.row, mat.col, mat.data))
        return cls(row.long(), None, col.long(), value if has_value else None, mat.shape)

    @classmethod
    def eye(
        cls: type[_Self],
        M: int,
        N: int | None = None,
        has_value: bool = True,
        dtype: Any = None,
        device: Any = None,
        fill_cache: bool = False,
    ) -> _Self:
        sizes = M, M if N is None else N
        ids = torch.arange(min(sizes), device=device)
        value = torch.ones(len(ids), dtype=dtype, device=device) if has_value else None
        return cls(ids, None, ids, value, sizes, True, True)

    def _over(self: _Self, pattern: Pattern, value: Tensor | None) -> _Self:
        return self.from_storage(SparseStorage.over(pattern, value))

    def _at(self, places: Tensor) -> Tensor | None:
        value = self.storage.value()
        return None if value is None else value[places]

    def _values(self, dtype: Any = None) -> Tensor:
        value = self.storage.value()
        return torch.ones(self.nnz(), dtype=dtype, device=self.device()) if value is None else value

    def _revalued(self: _Self, change: Any) -> _Self:
        return self.set_value(change(self._values())) if self.has_value() else self

    def coo(self) -> tuple[Tensor, Tensor, Tensor | None]:
        return self.storage.row(), self.storage.col(), self.storage.value()

    def csr(self) -> tuple[Tensor, Tensor, Tensor | None]:
        return self.storage.rowptr(), self.storage.col(), self.storage.value()

    def csc(self) -> tuple[Tensor, Tensor, Tensor | None]:
        return self.t().csr()

    def t(self: _Self) -> _Self:
        order, pattern = self.storage._pattern.by_column
        return self._over(pattern, self._at(order))

    def has_value(self) -> bool:
        return self.storage.has_value()

    def set_value(self: _Self, value: Tensor | None, layout: str | None = None) -> _Self:
        return self.copy().set_value_(value, layout)

    def set_value_(self: _Self, value: Tensor | None, layout: str | None = None) -> _Self:
        self.storage.set_value_(value, layout)
        return self

    def fill_value(self: _Self, fill_value: float, dtype: Any = None) -> _Self:
        return self.copy().fill_value_(fill_value, dtype)

    def fill_value_(self: _Self, fill_value: float, dtype: Any = None) -> _Self:
        return self.set_value_(
            torch.full([self.nnz()], fill_value, dtype=dtype, device=self.device())
        )

    def sparse_sizes(self) -> tuple[int, int]:
        return self.storage.sparse_sizes()

    def sparse_size(self, dim: int) -> int:
        return self.storage.sparse_size(dim)

    def sizes(self) -> list[int]:
        return [*self.sparse_sizes(), *(self._values().shape[1:] if self.has_value() else ())]

    def size(self, dim: int | None = None) -> Any:
        return torch.Size(self.sizes()) if dim is None else self.sizes()[dim]

    def dim(self) -> int:
        return len(self.sizes())

    def nnz(self) -> int:
        return len(self.storage.col())

    def numel(self) -> int:
        return self._values().numel()

    def density(self) -> float:
        return self.nnz() / max(self.sparse_size(0) * self.sparse_size(1), 1)

    def sparsity(self) -> float:
        return 1 - self.density()

    def is_quadratic(self) -> bool:
        return self.sparse_size(0) == self.sparse_size(1)

    def is_symmetric(self) -> bool:
        return self == self.t()

    def is_coalesced(self) -> bool:
        return self.storage.is_coalesced()

    def coalesce(self: _Self, reduce: str = "sum") -> _Self:
        return self.from_storage(self.storage.coalesce(reduce))

    def sparse_resize(self: _Self, sparse_sizes: tuple[int, int]) -> _Self:
        row, col, value = self.coo()
        return type(self)(row, None, col, value, sparse_sizes, True)

    def fill_cache_(self: _Self) -> _Self:
        self.storage.rowptr()
        self.storage.colptr()
        return self

    def copy(self: _Self) -> _Self:
        return self.from_storage(self.storage)

    __copy__ = copy

    def clone(self: _Self) -> _Self:
        return self.from_storage(self.storage.clone())

    def detach(self: _Self) -> _Self:
        return self._revalued(torch.detach)

    def detach_(self: _Self) -> _Self:
        self._values().detach_()
        return self

    def requires_grad(self) -> bool:
        return self.has_value() and self._values().requires_grad

    def requires_grad_(self: _Self, requires_grad: bool = True, dtype: Any = None) -> _Self:
        if requires_grad or self.has_value():
            self.set_value_(self._values(dtype).requires_grad_(requires_grad))
        return self

    def device(self) -> torch.device:
        return self.storage.col().device

    def dtype(self) -> torch.dtype:
        return self._values().dtype if self.has_value() else torch.float32

    def is_floating_point(self) -> bool:
        return self.dtype().is_floating_point

    def is_cuda(self) -> bool:
        return self.storage.col().is_cuda

    def to(self: _Self, *args: Any, **kwargs: Any) -> _Self:
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        made = self if dtype is None else self._revalued(lambda value: value.to(dtype))
        if device is None or device == self.device():
            return made
        return self.from_storage(
            made.storage.mapped(lambda t: t.to(device, non_blocking=non_blocking))
        )

    def cuda(self: _Self, device: Any = None, non_blocking: bool = False) -> _Self:
        return self.to("cuda" if device is None else device, non_blocking=non_blocking)

    def cpu(self: _Self) -> _Self:
        return self.to("cpu")

    def type_as(self: _Self, tensor: Tensor, non_blocking: bool = False) -> _Self:
        return self.to(tensor.dtype)

    def device_as(self: _Self, tensor: Tensor, non_blocking: bool = False) -> _Self:
        return self.to(tensor.device, non_blocking=non_blocking)

    def pin_memory(self: _Self) -> _Self:
        return self.from_storage(self.storage.mapped(Tensor.pin_memory))

    def is_pinned(self) -> bool:
        return self.storage.col().is_pinned()

    def share_memory_(self: _Self) -> _Self:
        self.storage.mapped(Tensor.share_memory_)
        return self

    def is_shared(self) -> bool:
        return bool(self.storage.col().is_shared())  # type: ignore[no-untyped-call]

    def to_dense(self, dtype: Any = None) -> Tensor:
        """Values at one place are added up. Without values, a place that has entries is 1."""
        values = self._values(dtype)
        return values.new_zeros(self.sizes()).index_put(self.coo()[:2], values, self.has_value())

    def to_torch_sparse_coo_tensor(self, dtype: Any = None) -> Tensor:
        return torch.sparse_coo_tensor(
            torch.stack(self.coo()[:2]), self._values(dtype), self.sizes()
        )

    def to_torch_sparse_csr_tensor(self, dtype: Any = None) -> Tensor:
        return torch.sparse_csr_tensor(*self.csr()[:2], self._values(dtype), self.sizes())

    def to_torch_sparse_csc_tensor(self, dtype: Any = None) -> Tensor:
        turned = self.t()
        return torch.sparse_csc_tensor(*turned.csr()[:2], turned._values(dtype), self.sizes())

    def to_scipy(self, layout: str | None = None, dtype: Any = None) -> Any:
        import scipy.sparse

        value, row, col = (t.numpy(force=True) for t in (self._values(dtype), *self.coo()[:2]))
        return scipy.sparse.coo_matrix((value, (row, col)), self.sizes()).asformat(layout or "coo")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Matrix) or (self.sizes(), self.has_value()) != (
            other.sizes(),
            other.has_value(),
        ):
            return False
        pairs: Any = zip(self.coo(), other.coo(), strict=True)
        return all(a is b or torch.equal(a, b) for a, b in pairs)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        named = zip(("row", "col", "val"), self.coo(), strict=True)
        lines = [f"{name}={part}" for name, part in named if part is not None]
        lines.append(f"size={tuple(self.sizes())}, nnz={self.nnz()}, density={self.density():.2%}")
        start = f"{type(self).__name__}("
        return start + f",\n{' ' * len(start)}".join(lines) + ")"


for _name, _dtype in {
    "bfloat16": torch.bfloat16,
    "bool": torch.bool,
    "double": torch.float64,
    "float": torch.float32,
    "half": torch.float16,
    "int": torch.int32,
    "long": torch.int64,
}.items():
    setattr(Matrix, _name, partialmethod(Matrix.to, _dtype))
Matrix.type = Matrix.to_device = Matrix.to  # type: ignore[attr-defined]
