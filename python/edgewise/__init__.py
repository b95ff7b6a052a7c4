"""Graph neural network operators in C, with a PyTorch face."""

from edgewise import _C, _threads, io, nn, ops
from edgewise.graph import Graph, batch, unbatch

_threads.share_with_torch()

__version__: str = _C.version
__all__ = ["Graph", "batch", "io", "nn", "ops", "unbatch"]
