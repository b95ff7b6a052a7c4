"""Choosing each node's part, for equal nodes, in-edges and training nodes and few edges cut."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgewise import _C, _metis
from edgewise.distributed._source import Source, claim, offsets_of
from edgewise.sampling._tables import Array

# The streaming method's neighbours in memory at a time. Each slab costs one pass over the edges.
SLAB = 1 << 28
# Its cut hardly falls after this many passes.
_PASSES = 12
# METIS's own default for how far above the mean a part may be.
_SLACK = 1.03


def by_metis(source: Source, parts: int) -> Array:
    try:
        _metis.library()
        if source.num_edges > _metis.MAX_EDGES:
            raise ValueError(
                f"METIS takes at most {_metis.MAX_EDGES} edges, got {source.num_edges}"
            )
        chunks = [np.empty((2, 0), np.int32), *(np.stack(ends) for _, *ends in source.edges())]
        src, dst = np.concatenate(chunks, 1)
        del chunks
        # A load that cannot be shared out would only get in the way of those that can.
        loads = source.loads(0, source.num_nodes)[:, source.total_loads() >= parts]
        return _metis.assign(src, dst, source.num_nodes, parts, loads)
    except (ImportError, MemoryError, RuntimeError, ValueError) as error:
        kind = MemoryError if isinstance(error, MemoryError) else type(error)
        raise kind(f"{error}; or use --method stream") from None


def _slabs(offsets: Array) -> Iterator[tuple[int, int]]:
    first = 0
    while first < len(offsets) - 1:
        end = int(np.searchsorted(offsets, offsets[first] + SLAB, "right")) - 1
        end = min(max(end, first + 1), first + max(SLAB // 16, 1))  # a node's loads take room too
        yield first, end
        first = end


def _neighbours(source: Source, offsets: Array, first: int, end: int) -> Array:
    cursors = offsets[first:end] - offsets[first]
    neighbours = np.empty(offsets[end] - offsets[first], np.int32)
    for _, src, dst in source.edges():
        for one, other in ((src, dst), (dst, src)):
            inside = (one >= first) & (one < end)
            neighbours[claim(one[inside] - first, cursors)] = other[inside]
    return neighbours


def by_stream(source: Source, parts: int, scratch: Path) -> Array:
    """Restreaming (Nishimura and Ugander, 2013): each pass sees where the last put the nodes."""
    offsets = offsets_of(source.in_degrees + source.out_degrees)
    slabs = list(_slabs(offsets))
    limits = np.floor(source.total_loads() * _SLACK / parts).astype(np.int64) + 1
    owners = np.full(source.num_nodes, -1, np.int32)
    with tempfile.TemporaryFile(dir=scratch) as file:
        for first, end in slabs:
            file.write(_neighbours(source, offsets, first, end).data)
        for _ in range(_PASSES):
            loads = np.zeros((parts, 3), np.int64)
            file.seek(0)
            for first, end in slabs:
                own = offsets[first : end + 1] - offsets[first]
                neighbours = np.frombuffer(file.read(4 * int(own[-1])), np.int32)
                weights = source.loads(first, end)
                _C.stream_assign(own, neighbours, weights, limits, loads, owners, first)
    return owners
