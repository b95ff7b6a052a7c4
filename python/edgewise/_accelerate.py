"""Giving a model the hooks that fuse its messages."""

import sys
from typing import TypeVar

import torch
from torch.nn import Module

from edgewise.fusion import _scope

M = TypeVar("M", bound=Module)


def may_gather(module: Module) -> bool:
    """Hooks cost a few microseconds a call, so PyTorch's layers and PyG's small parts get none."""
    home = type(module).__module__
    return not home.startswith(
        ("torch.", "torch_geometric.nn.aggr.", "torch_geometric.nn.dense.linear")
    )


def accelerate(model: M) -> M:
    """Makes a model faster by fusing its messages from now on.

    A *message* is what a model computes between gathering rows by an index and reducing them by an
    index. PyTorch stores each step of it as a tensor with a row for every edge. Once the message is
    *fused*, its steps run together, and those tensors are never made.

    This works for PyG's layers, DGL's message functions and plain PyTorch alike. The model's
    parameters and state dict stay the same, and you call it as before. What cannot be fused runs as
    it was written, and so does a message that is too small to gain. `fusion_report` says what was
    fused and what was not.

    Args:
        model: The model. It is changed in place, with the modules that it holds.

    Returns:
        The same model.

    Examples:
        >>> class Gated(torch.nn.Module):
        ...     def forward(self, x, src, dst):
        ...         return torch.zeros_like(x).index_add_(0, dst, x[src] * x[dst].sigmoid())
        >>> model = ew.accelerate(Gated())
        >>> out = model(torch.randn(1000, 64), *torch.randint(1000, (2, 20_000)))
    """
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    if "torch_geometric.nn" in sys.modules:
        from edgewise.pyg._layers import replace_forwards

        replace_forwards(model)
    for module in model.modules():
        scripted = isinstance(module, getattr(torch.jit, "ScriptModule", ()))
        hooked = _scope.enter in module._forward_pre_hooks.values()
        if not scripted and not hooked and (module is model or may_gather(module)):
            module.register_forward_pre_hook(_scope.enter)
            module.register_forward_hook(_scope.leave, always_call=True, prepend=True)
    return model
