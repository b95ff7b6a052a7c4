"""The class that users see."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_map_only

from edgewise.compat import _names
from edgewise.compat.torch_sparse import _arithmetic, _samplers, _select
from edgewise.compat.torch_sparse._matrix import Matrix


class SparseTensor(Matrix):
    """A sparse matrix, whose entries may have values of any shape.

    Where this package is absent, PyG's `ToSparseTensor` gives one of PyTorch's CSR tensors. So that
    programs written for those go on working, PyTorch's functions and attributes see one here too.
    """

    __getitem__ = _select.indexed
    __matmul__ = spmm = spspmm = _arithmetic.matmul
    __add__ = __radd__ = _arithmetic.add
    __mul__ = __rmul__ = _arithmetic.mul
    to_symmetric = _select.to_symmetric

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (Tensor.mul, Tensor.add):
            return NotImplemented  # and Python then asks the matrix
        args, kwargs = tree_map_only(cls, cls.to_torch_sparse_csr_tensor, (args, kwargs or {}))
        return function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_CSR:
            raise _names.no_attribute(f"torch_sparse.SparseTensor.{name}")
        return getattr(self.to_torch_sparse_csr_tensor(), name)


_OF_CSR = [
    "_nnz",
    "col_indices",
    "crow_indices",
    "is_sparse",
    "is_sparse_csr",
    "layout",
    "shape",
    "to_sparse",
    "to_sparse_coo",
    "to_sparse_csc",
    "to_sparse_csr",
    "values",
]

# Each is both a method and a function of the package.
FUNCTIONS: dict[str, Any] = {"t": Matrix.t}
for _module, _listed in {
    _select: "fill_diag get_diag index_select index_select_nnz masked_select masked_select_nnz "
    "narrow permute remove_diag select set_diag",
    _arithmetic: "add add_nnz matmul mul mul_nnz",
    _samplers: "partition random_walk saint_subgraph sample_adj",
}.items():
    FUNCTIONS |= {name: getattr(_module, name) for name in _listed.split()}
FUNCTIONS |= {
    f"{name}_": _arithmetic.in_place(FUNCTIONS[name])
    for name in ("add", "add_nnz", "mul", "mul_nnz")
}
FUNCTIONS |= {name: _arithmetic.reducer(name) for name in ("sum", "mean", "min", "max")}
for _name, _function in FUNCTIONS.items():
    setattr(SparseTensor, _name, _function)
