"""The steps that our layers and the accelerated ones of PyG have in common."""

from typing import Any

import torch
from torch import Tensor

from edgewise import _C, _tracing, ops
from edgewise.graph import Graph
from edgewise.nn._stock import is_stock
from edgewise.ops._dense import is_tall, linear
from edgewise.ops._operands import autocasting, per_row
from edgewise.ops._routes import AUTOGRAD


def aggregate(graph: Graph, reduce: str, x: Tensor, weight: Tensor | None = None) -> Tensor:
    return ops.gspmm(graph, "copy_lhs" if weight is None else "mul", reduce, x, weight)


def degree_factors(degrees: Tensor, power: float, dtype: torch.dtype, like: Tensor) -> Tensor:
    """For the rows of `like`. A degree may be too large for a 16-bit type, so its power is taken
    first. A degree of 0 counts as 1."""
    wide = degrees.to(torch.promote_types(dtype, torch.float32))
    return per_row(wide.clamp(min=1).pow(power).to(dtype), like)


def add_bias(own: Tensor, bias: Tensor | None) -> Tensor:
    """In place where that gives the same, for a tensor that nothing else has seen."""
    if bias is None:
        return own
    in_place = own.dtype is bias.dtype and (
        torch.compiler.is_compiling() or not _tracing.in_transform()
    )
    return own.add_(bias) if in_place else own + bias


def _is_tall_map(layer: Any, x: Tensor) -> bool:
    kind = torch.nn.Linear
    return type(layer) is kind and is_tall(x, layer.weight) and is_stock(layer, kind)


def project(layer: Any, x: Tensor) -> Tensor:
    """`layer(x)`."""
    return linear(x, layer.weight, layer.bias) if _is_tall_map(layer, x) else layer(x)


def add_projection(other: Tensor, layer: Any, x: Tensor) -> Tensor:
    """`other + layer(x)`, without a third tensor where that is possible."""
    out = project(layer, x)
    alike = _is_tall_map(layer, x) and out.shape == other.shape
    return add_bias(out, other) if alike else other + out


class _Fork(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, count: int) -> tuple[Tensor, Tensor]:
        return x.view_as(x), x[:count]

    @staticmethod
    def backward(ctx: Any, of_all: Tensor, of_first: Tensor) -> tuple[Tensor, None]:
        of_all = of_all.clone() if torch.is_grad_enabled() else of_all
        of_all[: len(of_first)] += of_first
        return of_all, None


def mean_and_first_rows(graph: Graph, x: Tensor) -> tuple[Tensor, Tensor] | None:
    """Of a large block's sources. PyTorch would pad the gradient of the first rows to all of them,
    and add the two in a third tensor. None if that is no loss, or cannot be helped."""
    if torch.compiler.is_compiling() or _C.route(False, x) != AUTOGRAD or x.nbytes < 1 << 20:
        return None
    if torch._C._is_torch_function_mode_enabled():
        return None
    sources, first = _Fork.apply(x, graph.num_dst)
    return aggregate(graph, "mean", sources), first


def can_fold(projection: Any, kind: type[Any], x: Tensor) -> bool:
    """Whether attn . projection(x) may be taken as (attn W) x. Autocast would round that more."""
    return is_stock(projection, kind) and projection.bias is None and not autocasting(x.device.type)


def folded_terms(x: Tensor, weight: Tensor, *attns: Tensor) -> tuple[Tensor, ...]:
    """attn . (W x) for each `attn` [1, heads, depth], by one thin product."""
    by_head = torch.unflatten(weight, 0, attns[0].shape[1:])
    folded = [(by_head * attn[0, :, :, None]).sum(1) for attn in attns]
    return linear(x, torch.cat(folded)).chunk(len(attns), -1)
