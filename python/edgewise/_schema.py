"""The names of a typed graph's node types and relations, which many graphs may share."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TypeAlias

from edgewise._arrays import DST, EDGE, SRC

# The type of the sources, the type of the edges, and the type of the destinations.
Relation: TypeAlias = tuple[str, str, str]
_Selection: TypeAlias = "tuple[Schema, list[list[int]]]"


def as_relation(relation: object) -> Relation:
    if not (
        isinstance(relation, tuple)
        and len(relation) == 3
        and all(isinstance(name, str) for name in relation)
    ):
        raise TypeError(
            f"a relation must be (source type, edge type, destination type), got {relation!r}"
        )
    return relation


def _listing(names: Iterable[object]) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown if len(shown) <= 12 else [*shown[:12], "..."])


class Schema:
    """With `dst_types` the graph is bipartite: a type's destinations are not its sources."""

    def __init__(
        self,
        src_types: Iterable[str],
        dst_types: Iterable[str] | None,
        relations: Iterable[Relation],
    ) -> None:
        self.bipartite = dst_types is not None
        sources = tuple(src_types)
        # By SRC and DST.
        self.types = sources, sources if dst_types is None else tuple(dst_types)
        self.relations = tuple(relations)
        self._numbers = [{name: at for at, name in enumerate(names)} for names in self.types]
        self._by_key: dict[object, list[int]] = {}
        for at, relation in enumerate(self.relations):
            for key in (relation, relation[1]):
                self._by_key.setdefault(key, []).append(at)
        # For each relation, the numbers of its two node types.
        self.ends = [(self.node_type(r[0], SRC), self.node_type(r[2], DST)) for r in self.relations]
        self._selections: dict[object, _Selection] = {}

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Schema) and self.fields() == other.fields())

    def __hash__(self) -> int:
        return hash(self.fields())

    def fields(self) -> tuple[tuple[str, ...], tuple[str, ...] | None, tuple[Relation, ...]]:
        return self.types[SRC], self.types[DST] if self.bipartite else None, self.relations

    def names(self, target: int) -> tuple[str, ...] | tuple[Relation, ...]:
        return self.relations if target == EDGE else self.types[target]

    def node_type(self, name: object, side: int) -> int:
        if not isinstance(name, str) or name not in self._numbers[side]:
            known = _listing(self.types[side])
            raise ValueError(f"there is no node type {name!r}: the graph has {known}")
        return self._numbers[side][name]

    def relation(self, key: object) -> int:
        """From a relation, or from an edge type that only one relation has."""
        found = self._by_key.get(key, []) if isinstance(key, str | tuple) else []
        if len(found) == 1:
            return found[0]
        if found:
            known = _listing(self.relations[at] for at in found)
            raise ValueError(f"the edge type {key!r} is ambiguous: give one of {known}")
        raise ValueError(f"there is no relation {key!r}: the graph has {_listing(self.relations)}")

    def number(self, key: object, target: int) -> int:
        return self.relation(key) if target == EDGE else self.node_type(key, target)

    @functools.cached_property
    def sides_apart(self) -> Schema:
        """That of a block."""
        return Schema(*self.types, self.relations)

    @functools.cached_property
    def one_way(self) -> tuple[list[int], list[int]] | None:
        """If no type is at both ends of edges: the other types, and the destinations'."""
        src, dst = ({ends[side] for ends in self.ends} for side in (SRC, DST))
        others = [at for at in range(len(self.types[SRC])) if at not in dst]
        return None if src & dst else (others, sorted(dst))

    def selection(self, chosen: tuple[int, ...], sources_first: bool = False) -> _Selection:
        """Of those relations; and by SRC, DST and EDGE, the old numbers of its types."""
        if (key := (chosen, sources_first)) not in self._selections:
            src, dst = ({self.ends[at][side] for at in chosen} for side in (SRC, DST))
            both = sorted(src) + sorted(dst - src) if sources_first else sorted(src | dst)
            kept = [sorted(src), sorted(dst)] if self.bipartite else [both] * 2
            names = [[self.types[side][at] for at in kept[side]] for side in (SRC, DST)]
            relations = [self.relations[at] for at in chosen]
            schema = Schema(names[SRC], names[DST] if self.bipartite else None, relations)
            self._selections[key] = schema, [*kept, list(chosen)]
        return self._selections[key]

    def reversed(self) -> Schema:
        others = self.types[SRC] if self.bipartite else None
        return Schema(self.types[DST], others, (relation[::-1] for relation in self.relations))
