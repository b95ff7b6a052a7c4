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
    """Fuses the model's messages from now on, and returns it.

    Wherever it gathers rows by an index, computes on them and reduces them by an index, no row is
    stored for each edge. That goes for PyG's layers, DGL's message functions and plain PyTorch
    alike. Its parameters, state dict and calls stay the same, and what cannot be fused runs as it
    was written. `fusion_report` says which was which.

    >>> model = ew.accelerate(model)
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
