"""Cutting a graph into parts."""

import numpy as np
import torch
from torch import Tensor

from edgewise import _metis
from edgewise.compat._operators import operator


@operator(
    "pyg",
    "metis(Tensor rowptr, Tensor col, int num_partitions, Tensor? node_weight=None, "
    "Tensor? edge_weight=None, bool recursive=False) -> Tensor",
)
def metis(
    rowptr: Tensor,
    col: Tensor,
    num_partitions: int,
    node_weight: Tensor | None = None,
    edge_weight: Tensor | None = None,
    recursive: bool = False,
) -> Tensor:
    """Each node's part. The weights are integers."""
    count = len(rowptr) - 1
    src = np.arange(count).repeat(rowptr.diff().cpu().numpy())
    loads = None if node_weight is None else node_weight.cpu().numpy().reshape(count, -1)
    costs = None if edge_weight is None else edge_weight.cpu().numpy()
    parts = _metis.assign(
        src, col.cpu().numpy(), count, num_partitions, loads, costs, recursive=recursive
    )
    return torch.from_numpy(parts).to(col)
