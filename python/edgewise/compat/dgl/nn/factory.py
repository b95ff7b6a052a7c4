"""Modules that make graphs from points."""

from typing import Any

from torch import Tensor, nn

from edgewise.compat.dgl.transforms._points import (
    knn_graph,
    pairwise_squared_distance,
    radius_graph,
    segmented_knn_graph,
)

__all__ = ["KNNGraph", "RadiusGraph", "SegmentedKNNGraph", "pairwise_squared_distance"]


class KNNGraph(nn.Module):
    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = k

    def forward(self, x: Tensor, *options: Any, **named: Any) -> Any:
        return knn_graph(x, self.k, *options, **named)


class SegmentedKNNGraph(KNNGraph):
    def forward(self, x: Tensor, *options: Any, **named: Any) -> Any:
        return segmented_knn_graph(x, self.k, *options, **named)


class RadiusGraph(nn.Module):
    def __init__(
        self,
        r: float,
        p: float = 2,
        self_loop: bool = False,
        compute_mode: str = "donot_use_mm_for_euclid_dist",
    ) -> None:
        super().__init__()
        self.r, self.p, self.self_loop, self.compute_mode = r, p, self_loop, compute_mode

    def forward(self, x: Tensor, get_distances: bool = False) -> Any:
        return radius_graph(x, self.r, self.p, self.self_loop, self.compute_mode, get_distances)
