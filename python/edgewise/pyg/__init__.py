"""For PyTorch Geometric's users. A few of its layers have a forward of their own here."""

from edgewise._accelerate import accelerate

__all__ = ["accelerate"]
