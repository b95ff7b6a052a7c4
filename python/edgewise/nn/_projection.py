"""attn . (W x) is (attn W) x: a thin product, with no [rows, heads, depth] temporaries."""

from typing import Any

import torch
from torch import Tensor


def is_plain(projection: Any, linear: type[Any]) -> bool:
    """Whether it is just the weight of a `linear`: not replaced, adapted, hooked or still lazy."""
    hooks = (
        projection._forward_hooks,
        projection._forward_pre_hooks,
        projection._backward_hooks,
        projection._backward_pre_hooks,
    )
    return type(projection) is linear and projection.bias is None and not any(hooks)


def folded(weight: Tensor, attn: Tensor) -> Tensor:
    """[heads, inputs], from a weight [heads * depth, inputs] and `attn` [1, heads, depth]."""
    return (torch.unflatten(weight, 0, attn.shape[1:]) * attn[0, :, :, None]).sum(1)
