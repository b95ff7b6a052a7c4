"""PyTorch Geometric's layers on edgewise's kernels."""

import warnings
from typing import TypeVar

from torch.nn import Module

__all__ = ["accelerate"]

M = TypeVar("M", bound=Module)


def accelerate(model: M) -> M:
    """Moves the model's layers onto our kernels, in place, and returns the model.

    GCNConv, SAGEConv, GINConv, GATConv, GATv2Conv and TransformerConv keep their parameters, state
    dict and call. One warning lists the message-passing layers that are left as they were, and why.
    """
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    try:
        from torch_geometric.nn import MessagePassing
    except ModuleNotFoundError as error:
        raise ImportError("edgewise.pyg needs PyG: pip install torch_geometric") from error
    from edgewise.pyg import _attention, _cache, _conv
    from edgewise.pyg._layer import Accelerated

    ours = {kind.__bases__[-1]: kind for kind in (*_conv.LAYERS, *_attention.LAYERS)}
    left = []
    for name, layer in model.named_modules():
        if isinstance(layer, MessagePassing) and not isinstance(layer, Accelerated):
            # Not a subclass, which may send other messages.
            kind = ours.get(type(layer))
            reason = kind._obstacle(layer) if kind else "no kernel for this class"
            if kind and not reason:
                layer.__class__ = kind
            else:
                left.append(f"{name or 'the model'} ({type(layer).__name__}: {reason})")
    if _cache.enter_model not in model._forward_pre_hooks.values():
        model.register_forward_pre_hook(_cache.enter_model)
        model.register_forward_hook(_cache.leave_model, always_call=True)
    if left:
        warnings.warn(f"edgewise left on PyG's own code: {'; '.join(left)}", stacklevel=2)
    return model
