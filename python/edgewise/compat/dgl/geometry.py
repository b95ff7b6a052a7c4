"""Picking points, and pairing nodes."""

import numpy as np
import torch
from torch import Tensor

from edgewise import spatial
from edgewise._arrays import SRC
from edgewise.compat.dgl._graph import DGLGraph, square
from edgewise.compat.dgl.base import _as_dgl_error
from edgewise.sampling import _rows, _steps

__all__ = ["farthest_point_sampler", "neighbor_matching"]


def farthest_point_sampler(pos: Tensor, npoints: int, start_idx: int | None = None) -> Tensor:
    """[sets, npoints] places within each set of `pos` [sets, points, width]."""
    sets, points, _ = pos.shape
    starts = torch.randint(points, [sets], device="cpu") if start_idx is None else start_idx
    with _as_dgl_error:
        ids = spatial.pick_farthest(
            pos.flatten(0, 1), np.arange(sets + 1) * points, npoints, starts
        )
    return ids.view(sets, npoints) % points


def neighbor_matching(
    graph: DGLGraph, e_weights: Tensor | None = None, relabel_idx: bool = True
) -> Tensor:
    """A label for each node, which it shares with at most one neighbour, the heaviest if it can."""
    weights = None if e_weights is None else e_weights.flatten().double()
    with _as_dgl_error:
        labels = _rows.matching(
            _steps.adjacency_of(square(graph, "neighbor_matching"), SRC, weights)
        )
    labels = labels.unique(return_inverse=True)[1] if relabel_idx else labels  # type: ignore[no-untyped-call]
    return labels.to(graph.device, graph.idtype)
