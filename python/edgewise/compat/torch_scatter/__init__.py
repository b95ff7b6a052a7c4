"""torch_scatter 2.1's interface, on edgewise. docs/torch-scatter.md has the differences."""

import sys

from edgewise.compat import _names
from edgewise.compat.torch_scatter import _coo, _csr, _scatter, composite, utils
from edgewise.compat.torch_scatter._coo import (
    gather_coo,
    segment_add_coo,
    segment_coo,
    segment_max_coo,
    segment_mean_coo,
    segment_min_coo,
    segment_sum_coo,
)
from edgewise.compat.torch_scatter._csr import (
    gather_csr,
    segment_add_csr,
    segment_csr,
    segment_max_csr,
    segment_mean_csr,
    segment_min_csr,
    segment_sum_csr,
)
from edgewise.compat.torch_scatter._scatter import (
    scatter,
    scatter_add,
    scatter_max,
    scatter_mean,
    scatter_min,
    scatter_mul,
    scatter_sum,
)
from edgewise.compat.torch_scatter.composite import (
    scatter_log_softmax,
    scatter_logsumexp,
    scatter_softmax,
    scatter_std,
)

__all__ = [
    "composite",
    "gather_coo",
    "gather_csr",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
    "utils",
]

# The release whose behaviour this follows: clients compare it.
__version__ = "2.1.2"
# These name a function and a module at once: `from torch_scatter.scatter import scatter_sum`.
_SHADOWED_MODULES = {"scatter": _scatter, "segment_coo": _coo, "segment_csr": _csr}

_names.declare_lacking(sys.modules[__name__], ())
