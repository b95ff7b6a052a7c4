"""Choosing each node's part, for equal nodes, in-edges and training nodes and few edges cut."""

import ctypes
import importlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from edgewise import _C, _interrupt
from edgewise._arrays import DST, MAX_COUNT
from edgewise.distributed._source import Source, claim, offsets_of
from edgewise.graph import Graph
from edgewise.sampling._tables import Array

# The streaming method's neighbours in memory at a time. Each slab costs one pass over the edges.
SLAB = 1 << 28
# Its cut hardly falls after this many passes.
_PASSES = 12
# METIS's own default for how far above the mean a part may be.
_SLACK = 1.03
_METIS_OK, _METIS_NO_MEMORY = 1, -3


def _metis_library() -> tuple[Any, np.dtype[Any]]:
    """PyMetis's own wrapper balances only one weight, so METIS's C function is called instead."""
    try:
        pymetis = importlib.import_module("pymetis")
        library = ctypes.CDLL(importlib.import_module("pymetis._internal").__file__)
        return library.METIS_PartGraphKway, pymetis.zero_copy_dtype()
    except (ImportError, AttributeError):
        raise ImportError(
            "METIS needs PyMetis 2025.2: pip install 'edgewise[partition]', or use --method stream"
        ) from None


def _undirected(source: Source) -> tuple[Array, Array, Array]:
    """As METIS wants it: offsets, neighbours and how many edges join the two, with no loop."""
    src, dst = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
    for _, one, other in source.edges():
        one, other = one[one != other], other[one != other]
        src += [one, other]
        dst += [other, one]
    graph, merged_into = Graph(
        np.concatenate(src), np.concatenate(dst), source.num_nodes
    ).coalesce()
    repeats = np.bincount(merged_into.numpy(), minlength=graph.num_edges)
    return offsets_of(graph.out_degrees().numpy()), graph._storage.end(DST).numpy(), repeats


def by_metis(source: Source, parts: int) -> Array:
    function, integer = _metis_library()
    if 2 * source.num_edges > MAX_COUNT:
        raise ValueError(
            f"METIS takes at most {MAX_COUNT // 2} edges, got {source.num_edges}: "
            "use --method stream"
        )
    if parts == 1:
        return np.zeros(source.num_nodes, np.int32)
    offsets, neighbours, repeats = _undirected(source)
    # A load that cannot be shared out would only get in the way of those that can.
    loads = source.loads(0, source.num_nodes)[:, source.total_loads() >= parts]
    owners = np.empty(source.num_nodes, integer)
    given: list[Any] = [source.num_nodes, loads.shape[1], offsets, neighbours, loads, None, repeats]
    given += [parts, None, None, None, 0, owners]  # default shares, slack and options; the cut
    arrays = [None if value is None else np.ascontiguousarray(value, integer) for value in given]
    pointers = [None if a is None else a.ctypes.data_as(ctypes.c_void_p) for a in arrays]
    with _interrupt.at_once():
        status = function(*pointers)
    if status == _METIS_NO_MEMORY:
        raise MemoryError("METIS ran out of memory: use --method stream")
    if status != _METIS_OK:
        raise RuntimeError(f"METIS failed with status {status}: use --method stream")
    return owners.astype(np.int32)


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
