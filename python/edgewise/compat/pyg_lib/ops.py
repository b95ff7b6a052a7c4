"""Products, softmax, splines and searches. PyG's scripted layers compile the public functions."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from edgewise import ops
from edgewise.compat import _operators, _points
from edgewise.compat._operators import DIFFERENTIABLE
from edgewise.sampling import _rows

_operator = partial(_operators.operator, "pyg")
_SETS = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"


@_operator("segment_matmul(Tensor input, Tensor ptr, Tensor other) -> Tensor", DIFFERENTIABLE)
def _segment_matmul(rows: Tensor, ptr: Tensor, other: Tensor) -> Tensor:
    return ops.segment_mm(rows, other, ptr.diff())


def segment_matmul(
    inputs: Tensor, ptr: Tensor, other: Tensor, bias: Tensor | None = None
) -> Tensor:
    """The rows from `ptr[i]` to `ptr[i + 1]` times `other[i]`, plus `bias[i]`."""
    out: Tensor = torch.ops.pyg.segment_matmul(inputs, ptr, other)
    if bias is not None:
        out = out + bias.repeat_interleave(ptr.diff().to(bias.device), 0, output_size=out.size(0))
    return out


@_operator("grouped_matmul(Tensor[] input, Tensor[] other) -> Tensor[]", DIFFERENTIABLE)
def grouped_matmul(
    inputs: list[Tensor], others: list[Tensor], biases: list[Tensor] | None = None
) -> list[Tensor]:
    """Each input times its own matrix, plus its own bias."""
    if len(inputs) != len(others):
        raise ValueError("inputs and others must be equally many")
    products = [inputs[at] @ others[at] for at in range(len(inputs))]
    if biases is None:
        return products
    return [products[at] + biases[at] for at in range(len(products))]


@_operator("softmax_csr(Tensor src, Tensor ptr, int dim=0) -> Tensor", DIFFERENTIABLE)
def _softmax_csr(src: Tensor, ptr: Tensor, dim: int = 0) -> Tensor:
    rows = src if src.is_floating_point() else src.to(torch.get_default_dtype())
    return ops.segment_softmax(ptr.flatten().diff(), rows.movedim(dim, 0)).movedim(0, dim)


def softmax_csr(src: Tensor, ptr: Tensor, dim: int = 0) -> Tensor:
    """Softmax over each run from `ptr[i]` to `ptr[i + 1]`, along `dim`."""
    out: Tensor = torch.ops.pyg.softmax_csr(src, ptr, dim)
    return out


@_operator("index_sort(Tensor indices, int? max=None) -> (Tensor, Tensor)", DIFFERENTIABLE)
def index_sort(inputs: Tensor, max_value: int | None = None) -> tuple[Tensor, Tensor]:
    """The sorted values, and where each came from. Equal ones keep their order."""
    if inputs.dim() != 1:
        raise RuntimeError("inputs must have one dimension")
    values, order = inputs.sort(stable=True)
    return values, order


def _b_spline(degree: int, t: Tensor) -> Tensor:
    """The `degree + 1` uniform B-splines that are not zero at `t` in [0, 1), by de Boor's rule."""
    values = [torch.ones_like(t)]
    for d in range(1, degree + 1):
        padded: list[Any] = [0, *values, 0]
        values = [((t + d - k) * padded[k] + (k + 1 - t) * padded[k + 1]) / d for k in range(d + 1)]
    return torch.stack(values, -1)


@_operator(
    "spline_basis(Tensor pseudo, Tensor kernel_size, Tensor is_open_spline, int degree=1) "
    "-> (Tensor, Tensor)",
    DIFFERENTIABLE,
)
def _spline_basis(
    pseudo: Tensor, sizes: Tensor, is_open: Tensor, degree: int = 1
) -> tuple[Tensor, Tensor]:
    places = pseudo * (sizes - degree * is_open.long())
    values = _b_spline(degree, places - places.floor())
    knots = (places.long()[..., None] + torch.arange(degree + 1, device=pseudo.device)) % sizes[
        :, None
    ]
    basis, index = values[:, -1], knots[:, -1]
    for axis in reversed(range(pseudo.shape[1] - 1)):
        basis = (basis[:, :, None] * values[:, axis, None]).flatten(1)
        index = (index[:, :, None] * sizes[axis] + knots[:, axis, None]).flatten(1)
    return basis, index


def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1
) -> tuple[Tensor, Tensor]:
    """For each edge, the products of B-splines that are not zero there, and their kernels' ids."""
    basis, index = torch.ops.pyg.spline_basis(pseudo, kernel_size, is_open_spline, degree)
    return basis, index


@_operator(
    "spline_weighting(Tensor x, Tensor weight, Tensor basis, Tensor weight_index) -> Tensor",
    DIFFERENTIABLE,
)
def _spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, index: Tensor) -> Tensor:
    out = x.new_zeros(len(x), weight.shape[2])
    for shares, ids in zip(basis.T, index.T, strict=True):
        out = torch.addcmul(out, ops.gather_mm(x, weight, idx_b=ids), shares[:, None])
    return out


def spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    """Each row times its mixture of the kernels `weight`."""
    out: Tensor = torch.ops.pyg.spline_weighting(x, weight, basis, weight_index)
    return out


@_operator("grid_cluster(Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None) -> Tensor")
def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The number of each point's voxel."""
    return _points.grid(pos, size, start, end)


@_operator("graclus_cluster(Tensor rowptr, Tensor col, Tensor? weight=None) -> Tensor")
def graclus_cluster(rowptr: Tensor, col: Tensor, weight: Tensor | None = None) -> Tensor:
    """Pairs each node with a free neighbour, the heaviest if there are weights."""
    return _rows.matching(_rows.rows_of(rowptr, col, weight)).to(rowptr)


@_operator("fps(Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True) -> Tensor")
def fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    """The ids of `ratio` of each part's points, each as far as can be from those before it."""
    return _points.fps(src, ptr, ratio, random_start)


@_operator(f"nearest({_SETS}) -> Tensor")
def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    """For each point of `x`, the id of the nearest in `y`."""
    return _points.nearest(x, y, ptr_x, ptr_y)


@_operator(f"knn({_SETS}, int k=1, bool cosine=False, int num_workers=1) -> Tensor")
def _knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Any = None,
    ptr_y: Any = None,
    k: int = 1,
    cosine: bool = False,
    _: int = 1,
) -> Tensor:
    return _points.knn(x, y, ptr_x, ptr_y, k, cosine)


def knn(
    x: Tensor,
    y: Tensor,
    k: int = 1,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    """[2, pairs]: each point of `y` with each of its `k` nearest in `x`."""
    return _points.knn(x, y, ptr_x, ptr_y, k, cosine)


@_operator(
    f"radius({_SETS}, float r=1.0, int max_num_neighbors=32, int num_workers=1, "
    "bool ignore_same_index=False) -> Tensor"
)
def _radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Any = None,
    ptr_y: Any = None,
    r: float = 1.0,
    limit: int = 32,
    _: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    return _points.radius(x, y, ptr_x, ptr_y, r, limit, not ignore_same_index)


def radius(
    x: Tensor,
    y: Tensor,
    r: float = 1.0,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    """[2, pairs]: each point of `y` with the nearest points of `x` that are within `r`."""
    return _points.radius(x, y, ptr_x, ptr_y, r, max_num_neighbors, not ignore_same_index)
