"""Graph neural network operators in C, with a PyTorch face."""

import importlib
import importlib.metadata
import importlib.util
from typing import TYPE_CHECKING, Any

__all__ = [
    "Graph",
    "TypedGraph",
    "accelerate",
    "aggregate",
    "batch",
    "empty_cache",
    "fusion_report",
    "io",
    "nn",
    "ops",
    "unbatch",
]
_ON_FIRST_USE = ("compat", "distributed", "plan", "pyg", "sampling", "spatial")

# The commands that only read and write text run where there is no PyTorch.
if TYPE_CHECKING or importlib.util.find_spec("torch"):
    from edgewise import _C, _outputs, _threads, _transport, io, nn, ops
    from edgewise._accelerate import accelerate
    from edgewise._outputs import empty_cache
    from edgewise.fusion import aggregate, fusion_report
    from edgewise.graph import Graph
    from edgewise.typed import TypedGraph, batch, unbatch

    _threads.share_with_torch()
    _outputs.register()
    _transport.register()
    __version__: str = _C.version


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return importlib.import_module(f"edgewise.{name}")
    if name == "__version__":
        try:
            return importlib.metadata.version("edgewise")
        except importlib.metadata.PackageNotFoundError:
            return "(not installed)"
    if name in __all__:
        raise ImportError(f"edgewise.{name} needs PyTorch: pip install torch")
    raise AttributeError(f"module 'edgewise' has no attribute {name!r}")
