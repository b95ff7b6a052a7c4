"""For PyTorch Geometric's users. A few of its layers have a forward of their own here."""

from edgewise.fusion import accelerate

__all__ = ["accelerate"]
