"""Finding nodes that other ranks hold."""

from dataclasses import dataclass

import numpy as np

from edgewise import _C
from edgewise.distributed._folder import Part
from edgewise.sampling._tables import Array

_PIECE = 1 << 24


@dataclass(frozen=True)
class Route:
    """Nodes grouped by where they are: in each part in turn, and last in the cache."""

    offsets: list[int]
    order: Array  # each one's position in the list that was routed
    rows: Array  # and its row where it is

    def group(self, place: int) -> slice:
        return slice(self.offsets[place], self.offsets[place + 1])

    def counts(self) -> list[int]:
        """For each part."""
        return np.diff(self.offsets[:-1]).tolist()


def route(part: Part, nodes: Array, cached: Array | None = None) -> Route:
    offsets = np.empty(part.num_parts + 2, np.int32)
    order, rows = np.empty_like(nodes), np.empty_like(nodes)
    _C.route_nodes(part._bounds, cached, nodes, offsets, order, rows, part.index)
    return Route(offsets.tolist(), order, rows)


def boundary(part: Part) -> tuple[Array, Array]:
    """Other parts' nodes with edges into this one, ascending; and how many such edges each has."""
    columns, pieces = part._arrays["columns"], [np.empty(0, np.int32)]
    for start in range(0, len(columns), _PIECE):
        piece = columns[start : start + _PIECE]
        pieces.append(piece[(piece < part.first) | (piece >= part.first + part.num_nodes)])
    nodes, uses = np.unique(np.concatenate(pieces), return_counts=True)
    return nodes, uses
