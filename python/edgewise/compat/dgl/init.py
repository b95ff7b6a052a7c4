"""Initializers: what fills the rows of a feature that were given no value."""

from collections.abc import Sequence

import torch
from torch import Tensor


def zero_initializer(
    shape: Sequence[int], dtype: torch.dtype, ctx: torch.device, id_range: slice
) -> Tensor:
    return torch.zeros(shape, dtype=dtype, device=ctx)
