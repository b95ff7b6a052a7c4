"""What PyG uses of torch_sparse 0.6, on edgewise. docs/pyg-extensions.md has the differences."""

import sys
from typing import Any

import torch
from torch import Tensor

from edgewise.compat import _names, _operators
from edgewise.compat.torch_sparse import _arithmetic, _scripted, storage, tensor
from edgewise.compat.torch_sparse._select import cat
from edgewise.compat.torch_sparse.storage import SparseStorage
from edgewise.compat.torch_sparse.tensor import SparseTensor
from edgewise.graph import Graph

__version__ = "0.6.18"
__all__ = ["SparseStorage", "SparseTensor", "cat", "coalesce", "eye", "spadd", "spmm", "spspmm"]
__all__ += ["storage", "tensor", "transpose"]
globals()["__all__"] += tensor.FUNCTIONS
globals().update(tensor.FUNCTIONS)

# The rest take a matrix as its [2, entries] index, its values and its sizes.


def _listed(matrix: Any) -> tuple[Tensor, Any]:
    return torch.stack(matrix.coo()[:2]), matrix.storage.value()


def coalesce(index: Tensor, value: Any, m: int, n: int, op: str = "add") -> tuple[Tensor, Any]:
    return _listed(SparseTensor.from_edge_index(index, value, (m, n)).coalesce(op))


def transpose(
    index: Tensor, value: Any, m: int, n: int, coalesced: bool = True
) -> tuple[Tensor, Any]:
    return coalesce(index.flip(0), value, n, m) if coalesced else (index.flip(0), value)


def eye(m: int, dtype: Any = None, device: Any = None) -> tuple[Tensor, Any]:
    return _listed(SparseTensor.eye(m, dtype=dtype, device=device))


def spmm(index: Tensor, value: Tensor, m: int, n: int, matrix: Tensor) -> Tensor:
    graph, dtype = Graph(index[1], index[0], num_src=n, num_dst=m), torch.result_type(value, matrix)
    return _arithmetic.product(graph, value, matrix.to(dtype), "sum")


def spspmm(
    indexA: Tensor,
    valueA: Any,
    indexB: Tensor,
    valueB: Any,
    m: int,
    k: int,
    n: int,
    coalesced: bool = False,
) -> tuple[Tensor, Any]:
    left = SparseTensor.from_edge_index(indexA, valueA, (m, k))
    return _listed(left @ SparseTensor.from_edge_index(indexB, valueB, (k, n)))


def spadd(
    indexA: Tensor, valueA: Tensor, indexB: Tensor, valueB: Tensor, m: int, n: int
) -> tuple[Tensor, Any]:
    return coalesce(torch.cat([indexA, indexB], 1), torch.cat([valueA, valueB]), m, n)


def _on_publishing() -> None:
    _operators.register("torch_sparse")
    _scripted.declare(sys.modules[__name__])
    # Pickles then name them as the original's do.
    SparseTensor.__module__, SparseStorage.__module__ = (
        "torch_sparse.tensor",
        "torch_sparse.storage",
    )


_SHADOWED_MODULES = dict.fromkeys(("cat", "diag", "matmul", "mul", "reduce"), sys.modules[__name__])
_names.declare_lacking(sys.modules[__name__], ())
