"""The stock layers whose own forward is faster than their fused messages are."""

from torch.nn import Module

from edgewise.pyg import _attention, _conv, _typed

_OURS = {kind.__bases__[-1]: kind for kind in (*_conv.LAYERS, *_attention.LAYERS, *_typed.LAYERS)}


def replace_forwards(model: Module) -> None:
    """Not those of subclasses, which may send other messages."""
    for layer in model.modules():
        if kind := _OURS.get(type(layer)):
            layer.__class__ = kind
