"""Attention's dropout mask in PyTorch's operations: the twin of src/launch/dropout.h."""

import torch
from torch import Tensor

_LOW = 0xFFFFFFFF


def _mix(x: Tensor) -> Tensor:
    x = x & _LOW
    x = (x ^ (x >> 16)) * 0x85EBCA6B & _LOW
    x = (x ^ (x >> 13)) * 0xC2B2AE35 & _LOW
    return x ^ (x >> 16)


def draw_seed(device: torch.device) -> Tensor:
    """From PyTorch's generator, so `torch.manual_seed` decides the mask."""
    return torch.randint(2**62, (1,), dtype=torch.int64, device=device)


def dropped(weights: Tensor, seed: Tensor, rate: float) -> Tensor:
    """[edges, heads] weights under the mask that the kernels draw from `seed`."""
    edges, heads = (torch.arange(size, device=seed.device) for size in weights.shape)
    edge_key = _mix(seed)
    head_keys = _mix((seed >> 32) + edge_key) + heads * 0x9E3779B9
    draws = _mix(_mix(edges + edge_key)[:, None] ^ head_keys) >> 8
    kept = (draws >= int(rate * 2**24)).to(weights.dtype)
    return weights * (kept * (1 / (1 - rate) if rate < 1 else 0))
