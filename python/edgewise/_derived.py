"""Graphs made from others on a GPU or an NPU, without their edges visiting the host.

Their ids are in range by construction, so they are not checked again. The host waits only to learn
a number of edges, or whether a list of the user's is sound.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from edgewise import _arrays, _devices, _tracing
from edgewise._adjacency import NativeStorage, Storage
from edgewise._arrays import DST, EDGE, SRC, Survey


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """For work on ids, which no mode is to see."""
    with _arrays.ordinary(), torch._C.DisableTorchFunction():
        yield


def trusted(
    ends: Sequence[Tensor], counts: Sequence[int], surveys: Sequence[Survey]
) -> NativeStorage:
    return NativeStorage(_arrays.trust(ends, counts, surveys), ends[SRC].device)


def places_of(mask: Tensor, count: int) -> Tensor:
    """As `nonzero`, which would wait to learn that there are `count`."""
    slots = (mask.cumsum(0) - 1).where(mask, count)
    return slots.new_empty(count + 1).scatter_(0, slots, _upto(len(mask), slots))[:count]


def _upto(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, dtype=like.dtype, device=like.device)


def _sent(numbers: Tensor, device: torch.device) -> Tensor:
    return numbers.to(device, non_blocking=True)


class Edges:
    """A graph's two ends on a device. Each method gives a storage, and some the edges' old ids."""

    def __init__(self, storage: Storage, found: _devices.Device) -> None:
        self.counts = storage.counts()
        self.ends = _arrays.on_device(found, storage.handle, "ends", self.counts)
        self.surveys = _arrays.surveys_on(found, storage.handle)

    def reverse(self) -> NativeStorage:
        return trusted(self.ends[::-1], self.counts[DST::-1], self.surveys[::-1])

    def add_self_loops(self) -> NativeStorage:
        nodes = self.counts[DST]
        ends = [torch.cat([ids, _upto(nodes, ids)]) for ids in self.ends]
        return trusted(ends, self.counts, [Survey(s.longest + 1, nodes) for s in self.surveys])

    def _some(self, ends: Sequence[Tensor], places: Tensor, counts: Sequence[int]) -> NativeStorage:
        surveys = [Survey(s.longest) for s in self.surveys]
        return trusted([ids.index_select(0, places) for ids in ends], counts, surveys)

    def remove_self_loops(self, nodes: Tensor) -> tuple[NativeStorage, Tensor, Tensor]:
        """Also the edges that remain in each part of a batch, whose parts have so many `nodes`."""
        kept, dst = self.ends[SRC] != self.ends[DST], self.ends[DST]
        part = torch.bucketize(dst, _sent(nodes.cumsum(0).int(), dst.device), right=True)
        sizes = part.new_zeros(len(nodes)).index_add_(0, part, kept.long()).tolist()
        places = places_of(kept, sum(sizes))
        return self._some(self.ends, places, self.counts), places, torch.tensor(sizes, device="cpu")

    def subgraph(self, *lists: Tensor) -> tuple[NativeStorage, Tensor] | None:
        """None if a list of nodes is unsound, which the host then puts into words."""
        ends, faults = [], []
        for given, old, count in zip(lists, self.ends, self.counts, strict=False):
            nodes, new = _sent(given, old.device).long(), _upto(len(given), old)
            slots = nodes.where((nodes >= 0) & (nodes < count), count)
            table = old.new_full((count + 1,), -1).scatter_(0, slots, new)
            faults.append(((slots == count) | (table.index_select(0, slots) != new)).sum())
            ends.append(table.index_select(0, old))
        kept = (ends[SRC] >= 0) & (ends[DST] >= 0)
        unsound, edges = torch.stack([faults[SRC] + faults[DST], kept.sum()]).tolist()
        if unsound:
            return None
        places = places_of(kept, edges)
        return self._some(ends, places, [len(nodes) for nodes in lists]), places

    def edge_subgraph(self, listed: Tensor) -> NativeStorage | None:
        """An edge that is out of range gets ends that are too, so that one check serves."""
        edges, ids = self.counts[EDGE], _sent(listed, self.ends[SRC].device)
        inside = (ids >= 0) & (ids < edges)
        src, dst = (
            end.index_select(0, ids.where(inside, 0)).where(inside, -1) for end in self.ends
        )
        try:
            return NativeStorage(_arrays.create(src, dst, *self.counts[:EDGE]), ids.device)
        except ValueError:
            return None


def edges_of(storage: Storage, device: torch.device) -> Edges | None:
    """None where the host does the work."""
    found = None if _tracing.is_tracing() or not storage.handle else _devices.find(device)
    return Edges(storage, found) if found and storage.count(EDGE) else None


def batch(parts: Sequence[Edges]) -> NativeStorage | None:
    """None if it is too large, which the host then says."""
    sizes = torch.tensor([part.counts for part in parts], device="cpu")
    totals = [sum(own) for own in zip(*(part.counts for part in parts), strict=True)]
    if max(totals) > _arrays.MAX_COUNT:
        return None
    there = _sent(sizes, parts[0].ends[SRC].device)
    firsts = (there.cumsum(0) - there).repeat_interleave(
        there[:, EDGE], 0, output_size=totals[EDGE]
    )
    ends = [torch.cat([p.ends[side] for p in parts]) + firsts[:, side] for side in (SRC, DST)]
    surveys = [
        Survey(
            max(s.longest for s in own),
            sum(s.reached for s in own) if all(s.reached >= 0 for s in own) else -1,
            all(s.sorted for s in own),
        )
        for own in zip(*(part.surveys for part in parts), strict=True)
    ]
    return trusted(ends, totals, surveys)
