"""PyG as its users have it, but importable on a PyTorch with no `torch.jit.script`."""

import importlib
from typing import Any

from edgewise.compat._names import supply_torchscript

supply_torchscript()
nn: Any = importlib.import_module("torch_geometric.nn")
utils: Any = importlib.import_module("torch_geometric.utils")
