"""The benchmark's graphs. Edges come unsorted and node ids shuffled, as users hold them."""

import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

import edgewise as ew

Ids: TypeAlias = NDArray[np.int64]
Edges: TypeAlias = tuple[Ids, Ids, int]  # sources, destinations, nodes

_COMMUNITY = 1000


def communities(nodes: int, edges: int, skew: float, seed: int) -> Edges:
    """Undirected, with Pareto degrees, self-loops, and four edges in five inside a community.

    Of the `edges` drawn, the 5% to 20% that repeat are dropped.
    """
    rng = np.random.default_rng(seed)
    mass = np.concatenate([[0.0], np.cumsum(rng.pareto(skew, nodes) + 1.0)])
    count = (edges - nodes) // 2

    def pick(low: Ids | int, high: Ids | int) -> Ids:
        found = np.searchsorted(mass, rng.uniform(mass[low], mass[high], count), side="right")
        return np.clip(found - 1, 0, nodes - 1)

    one = pick(0, nodes)
    inside, start = rng.random(count) < 0.8, one // _COMMUNITY * _COMMUNITY
    other = pick(
        np.where(inside, start, 0), np.where(inside, np.minimum(start + _COMMUNITY, nodes), nodes)
    )
    names, loops = rng.permutation(nodes), np.arange(nodes)
    keys = (
        names[np.concatenate([one, other, loops])] * nodes
        + names[np.concatenate([other, one, loops])]
    )
    src, dst = np.divmod(rng.permutation(np.unique(keys)), nodes)
    return src, dst, nodes


def molecules(count: int, seed: int) -> Edges:
    """Trees of 10 to 40 atoms with two more bonds each, in both directions, and self-loops."""
    rng = np.random.default_rng(seed)
    parts, nodes = [], 0
    for atoms in rng.integers(10, 41, count):
        later = np.arange(1, atoms)
        earlier = np.maximum(later - rng.integers(1, 4, atoms - 1), 0)
        ring = rng.choice(atoms - 5, 2, replace=False)
        bonds = np.stack([np.concatenate([later, ring]), np.concatenate([earlier, ring + 5])])
        parts.append(nodes + np.hstack([bonds, bonds[::-1], np.tile(np.arange(atoms), (2, 1))]))
        nodes += int(atoms)
    src, dst = np.hstack(parts)
    return src, dst, nodes


def hubs(nodes: int, edges: int, seed: int) -> Edges:
    """Undirected, with no communities. A node's expected degree falls as a power of its rank."""
    rng = np.random.default_rng(seed)
    mass = rng.permutation(np.arange(1, nodes + 1) ** -0.7)
    one, other = rng.choice(nodes, (2, edges // 2), p=mass / mass.sum())
    keys = np.concatenate([one * nodes + other, other * nodes + one])
    src, dst = np.divmod(rng.permutation(np.unique(keys)), nodes)
    return src, dst, nodes


def nearest(points: int, k: int, seed: int) -> Edges:
    """Points in a cube, in no order. The edges are by destination, as a search gives them."""
    src, dst = ew.spatial.knn_graph(
        torch.from_numpy(np.random.default_rng(seed).random((points, 3))), k
    ).edges()
    return src.numpy(), dst.numpy(), points


def star(leaves: int) -> Edges:
    src = np.random.default_rng(5).permutation(leaves) + 1
    return src, np.zeros_like(src), leaves + 1


def tolokers(folder: Path) -> Edges:
    """The file has each undirected edge once."""
    once = np.load(folder / "tolokers.npz")["edges"].T
    src, dst = np.hstack([once, once[::-1]])
    return src, dst, int(once.max()) + 1


def slashdot(folder: Path) -> Edges:
    with gzip.open(folder / "soc-Slashdot0902.txt.gz", "rt") as file:
        src, dst = np.ascontiguousarray(np.loadtxt(file, np.int64).T)
    return src, dst, int(max(src.max(), dst.max())) + 1


def catalogue(data: Path) -> dict[str, Callable[[], Edges]]:
    return {
        "molecules": partial(molecules, 128, seed=1),
        "citation": partial(communities, 170_000, 2_500_000, skew=1.6, seed=2),
        "social": partial(communities, 40_000, 8_000_000, skew=1.8, seed=3),
        "tolokers": partial(tolokers, data),
        "slashdot": partial(slashdot, data),
        "hubs": partial(hubs, 10_000, 740_000, seed=6),
        "nearest": partial(nearest, 100_000, 16, seed=7),
        "products": partial(communities, 1_000_000, 25_000_000, skew=1.8, seed=4),
        "star": partial(star, 5_000_000),
    }
