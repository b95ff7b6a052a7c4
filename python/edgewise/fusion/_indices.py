"""The indices that a model gathers and scatters by, and the graphs that pairs of them make.

An index is known by its contents, for layers often build the same one anew, and a tensor can be
refilled in ways that its version counter misses.
"""

from __future__ import annotations

import collections
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise import _derived, _devices
from edgewise._arrays import Survey
from edgewise.graph import Graph

# Training and validation take turns, so a model keeps the indices of its last two calls.
_CALLS_KEPT = 2


class Facts(NamedTuple):
    least: int
    largest: int
    longest: int  # no id comes more often
    sorted: int = False


def _measures(ids: Tensor) -> list[Tensor]:
    """Of `Facts`. Ids that are equal modulo their number are counted together."""
    ones = ids.new_ones(1).expand(len(ids))
    counts = torch.zeros_like(ones).index_add_(0, ids.remainder(len(ids)), ones)
    return [*ids.aminmax(), counts.max(), (ids[1:] >= ids[:-1]).all()]


def _base_of(ids: Tensor) -> Tensor:
    return ids if ids._base is None else ids._base


class Index:
    """A list of ids, as it was. What is worked out from it is kept with it.

    While a stream is being captured it has no `facts`, for a replay may bring other ids.
    """

    def __init__(self, ids: Tensor, facts: Facts | None) -> None:
        self.ids, self.facts = ids.clone(memory_format=torch.contiguous_format), facts
        self._origin = weakref.ref(_base_of(ids)), changes_show(ids) and ids._version
        self.derived: dict[Any, Any] = {}
        # As the destinations, by the index of the sources.
        self.with_sources: weakref.WeakKeyDictionary[Index, dict[Any, Any]] = (
            weakref.WeakKeyDictionary()
        )

    def is_likely(self, ids: Tensor) -> bool:
        """Whether it was copied from that very tensor, and no write to that has shown since."""
        origin, version = self._origin
        return origin() is _base_of(ids) and changes_show(ids) and version == ids._version


class Side(NamedTuple):
    """One end of the edges: an index into tensors of so many rows."""

    by: Index
    rows: int

    def fits(self) -> bool:
        if facts := self.by.facts:
            return facts.least >= 0 and facts.largest < self.rows
        if (key := ("fits", self.rows)) not in self.by.derived:  # as PyTorch's own kernels assert
            torch._assert_async(((self.by.ids >= 0) & (self.by.ids < self.rows)).all())
        self.by.derived[key] = True
        return True

    def survey(self) -> Survey:
        facts = self.by.facts
        return Survey(facts.longest, -1, bool(facts.sorted)) if facts else Survey(len(self.by.ids))

    def degrees(self) -> Tensor:
        if (found := self.by.derived.get(key := ("degrees", self.rows))) is None:
            with _derived.unseen():  # not by bincount, which waits for a device
                ones = torch.ones((), dtype=torch.int64, device=self.by.ids.device)
                found = self.by.derived[key] = ones.new_zeros(self.rows).index_add_(
                    0, self.by.ids, ones.expand(len(self.by.ids))
                )
        return found

    def by_node(self) -> tuple[Graph, bool]:
        """A graph with an edge from each node, and whether every node is known to have edges here.
        One that has none is stood in for by one that has, so that its NaN reaches no gradient."""
        if (found := self.by.derived.get(key := ("by node", self.rows))) is None:
            with _derived.unseen():
                used = self.degrees() > 0
                ids = torch.arange(self.rows, device=used.device).where(used, self.by.ids.max())
                graph = graph_from([ids] * 2, [self.rows] * 2, [Survey(self.rows)] * 2)
                whole = not _devices.find(used.device) and bool(used.all())
                found = self.by.derived[key] = graph, whole
        return found


def graph_from(ends: Sequence[Tensor], counts: Sequence[int], surveys: Sequence[Survey]) -> Graph:
    """Of ids that are known to be in range."""
    storage = _derived.trusted(ends, counts, surveys)
    return Graph._over(storage, idtype=ends[0].dtype, device=ends[0].device, bipartite=True)


def graphs_between(src: Side, dst: Side) -> dict[Any, Any]:
    """Where they are kept. That of the edges as they are has the key (sources, destinations)."""
    return dst.by.with_sources.setdefault(src.by, {})


def graph_of(src: Side, dst: Side) -> Graph:
    graphs, key = graphs_between(src, dst), (src.rows, dst.rows)
    if key not in graphs:
        with _derived.unseen():
            graphs[key] = graph_from((src.by.ids, dst.by.ids), key, (src.survey(), dst.survey()))
    graph: Graph = graphs[key]
    return graph


def changes_show(tensor: Tensor) -> bool:
    """Whether a write to it is a call of PyTorch's. Memory that NumPy shares cannot be resized."""
    return not tensor.is_inference() and tensor.untyped_storage().resizable()


_alive: weakref.WeakSet[Index] = weakref.WeakSet()
# Outside the models, so that copying or saving one takes no graph along.
_recent: weakref.WeakKeyDictionary[object, collections.deque[set[Index]]] = (
    weakref.WeakKeyDictionary()
)
_lock = threading.Lock()


def _key_of(ids: Tensor) -> tuple[Any, ...]:
    return ids.data_ptr(), ids.stride(), ids.shape, ids.dtype, ids.device


def _alike(ids: Tensor) -> list[Index]:
    with _lock:
        return [i for i in _alive if _key_of(i.ids)[2:] == _key_of(ids)[2:]]


class Indices:
    """Those of one call of a model, in which each tensor is compared once until it is written
    to."""

    def __init__(self, model: object) -> None:
        self._model, self._used = model, set[Index]()
        # Holding each tensor keeps its address from being used again.
        self._compared: dict[Any, tuple[Tensor, int, Index]] = {}
        self._expected: list[Tensor] = []
        self.lengths: set[int] = set()

    def forget(self) -> None:
        self._compared.clear()

    def expect(self, ids: Tensor) -> None:
        """An index or an edge list that may be asked for. One wait for a device then serves all."""
        if ids.device.type not in _devices.ADAPTERS or ids.layout is not torch.strided:
            return
        listed = ids.dim() and ids.shape[:-1] in ((), (2,)) and ids.numel()
        if listed and torch._C._has_storage(ids) and changes_show(ids):
            self._expected.append(ids)

    def _known(self, ids: Tensor) -> Index | None:
        seen = self._compared.get(_key_of(ids))
        return seen[2] if seen and seen[0]._version == seen[1] else None

    def _note(self, ids: Tensor, found: Index) -> Index:
        if changes_show(ids):
            self._compared[_key_of(ids)] = ids, ids._version, found
        if found.facts:
            with _lock:
                _alive.add(found)
                if not self._used:
                    kept = collections.deque[set[Index]](maxlen=_CALLS_KEPT)
                    _recent.setdefault(self._model, kept).append(self._used)
            self._used.add(found)
        return found

    def find(self, ids: Tensor) -> Index:
        self.lengths.add(len(ids))
        if changes_show(ids) and (known := self._known(ids)):
            return known
        with _derived.unseen():
            if _devices.is_capturing(ids.device):
                return self._note(ids, Index(ids, None))
            if len(ids) and _devices.find(ids.device):
                return self._find_on_device(ids)
            found = next((i for i in _alike(ids) if torch.equal(i.ids, ids)), None)
            if found is None:
                least, largest = torch.stack(ids.aminmax()).tolist() if len(ids) else [0, -1]
                found = Index(ids, Facts(least, largest, len(ids)))
            return self._note(ids, found)

    def _find_on_device(self, wanted: Tensor) -> Index:
        """Compares and measures it, and all that are expected, with one wait."""
        if wanted._base is not None and wanted._base.shape == (2, len(wanted)):
            self.expect(wanted._base)
        given = [t for t in self._expected if t.device == wanted.device]
        self._expected.clear()
        lists = {_key_of(wanted): wanted}
        for ids in (row for t in given for row in t.view(-1, t.shape[-1])):
            if not self._known(ids):
                lists.setdefault(_key_of(ids), ids)
        pairs = {tuple(map(_key_of, t)): t for t in given if t.dim() == 2}
        pairs = {keys: t for keys, t in pairs.items() if lists.keys() >= set(keys)}
        alike = {key: _alike(ids) for key, ids in lists.items()}
        likely = {key for key, own in alike.items() if any(i.is_likely(lists[key]) for i in own)}
        asked = [(ids == i.ids).all() for key, ids in lists.items() for i in alike[key]]
        asked += [m for key, ids in lists.items() if key not in likely for m in _measures(ids)]
        asked += [(t[0] == t[1]).sum() for t in pairs.values()]
        answers = iter(torch.stack([number.long() for number in asked]).tolist())
        equal = {key: [i for i in own if next(answers)] for key, own in alike.items()}
        found = {}
        for key, ids in lists.items():
            facts = None if key in likely else Facts(*(next(answers) for _ in Facts._fields))
            if not (equal[key] or facts):
                facts = Facts(*torch.stack([number.long() for number in _measures(ids)]).tolist())
            found[key] = self._note(ids, equal[key][0] if equal[key] else Index(ids, facts))
        for src, dst in pairs:
            found[dst].with_sources.setdefault(found[src], {})["loops"] = next(answers)
        return found[_key_of(wanted)]
