"""The steps that our layers and the accelerated ones of PyG have in common."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from edgewise import _tracing, ops
from edgewise.graph import Graph
from edgewise.nn._stock import is_stock
from edgewise.ops._operands import autocasting, per_row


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


def can_fold(projection: Any, kind: type[Any], x: Tensor) -> bool:
    """Whether attn . projection(x) may be taken as (attn W) x. Autocast would round that more."""
    return is_stock(projection, kind) and projection.bias is None and not autocasting(x.device.type)


def folded_terms(x: Tensor, weight: Tensor, *attns: Tensor) -> tuple[Tensor, ...]:
    """attn . (W x) for each `attn` [1, heads, depth], by one thin product."""
    by_head = torch.unflatten(weight, 0, attns[0].shape[1:])
    folded = [(by_head * attn[0, :, :, None]).sum(1) for attn in attns]
    return linear(x, torch.cat(folded)).chunk(len(attns), -1)
