"""What PyG uses of pyg-lib 0.6, on edgewise. docs/pyg-extensions.md has the differences."""

import importlib
import importlib.util
import sys
import warnings

from edgewise.compat import _names, _operators
from edgewise.compat.pyg_lib import ops, partition, sampler

__version__ = "0.6.0"
__all__ = ["ops", "partition", "sampler"]


def _on_publishing() -> None:
    _operators.register("pyg")
    # PyG is about to find the stand-in for that, and would tell the user to remove it.
    warnings.filterwarnings("ignore", "'torch-cluster' is no longer necessary", DeprecationWarning)
    if importlib.util.find_spec("torch_geometric"):
        # Left to choose, PyG would time its products, and so vary from run to run. It would also
        # take another mean in an RGCNConv with many relations.
        backend = vars(importlib.import_module("torch_geometric.backend"))
        backend["use_segment_matmul"] = bool(backend["use_segment_matmul"])


for _module in (sys.modules[__name__], ops, partition, sampler):
    _names.declare_lacking(_module, ())
