"""Work on several relations at once, which is done on the flat graph."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import ops
from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._features import Featured, Frames
from edgewise.compat.dgl._kernels import TARGETS, autocast
from edgewise.compat.dgl._passing import Flow, builtin_messages, on_kernels, on_nodes
from edgewise.compat.dgl._types import Place, schema_of
from edgewise.compat.dgl.base import NID, NTYPE, DGLError, _as_dgl_error
from edgewise.compat.dgl.frame import Frame, _joined
from edgewise.compat.dgl.function import _Message, _Reducer
from edgewise.graph import Graph
from edgewise.nn._hetero import joined
from edgewise.ops._operands import per_row
from edgewise.typed import TypedGraph, relation_graph


def _operands(g: Featured, relation: int, message: _Message) -> list[Tensor]:
    places, fields = g._places_of(relation), zip(message.targets, message.fields, strict=True)
    return [g._frames[places[TARGETS[target]]][field] for target, field in fields]


def _kind(tensors: Iterable[Tensor]) -> tuple[Any, ...]:
    return tuple((t.shape[1:], t.dtype) for t in tensors)


def _alike(g: Featured, message: Any) -> list[tuple[TypedGraph, list[dict[str, Tensor]]]]:
    """The relations in groups whose operands fit together, with those by SRC, DST and EDGE."""
    if not isinstance(message, _Message):
        raise DGLError("your own functions need one edge type: name it, or use multi_update_all")
    groups: dict[Any, dict[Any, list[Tensor]]] = defaultdict(dict)
    for at, relation in enumerate(g.canonical_etypes):
        operands = _operands(g, at, message)
        groups[_kind(operands)][relation] = operands
    found = []
    for group in groups.values():
        typed, data = g._typed if len(groups) == 1 else g._typed.select(group), [{}, {}, {}]  # type: ignore[var-annotated]
        for at, (letter, field) in enumerate(zip(message.targets, message.fields, strict=True)):
            target = TARGETS[letter]
            given = {r if target == EDGE else r[2 * target]: rows[at] for r, rows in group.items()}
            like = next(iter(given.values()))
            for name, count in typed._by_type(target, typed._counts[target]).items():
                if name not in given:  # a type that no edge has at this end
                    given[name] = like.new_zeros(()).expand(count, *like.shape[1:])
            data[target][field] = typed._join(given, target)
        found.append((typed, data))
    return found


def apply_edges(g: Featured, message: Any) -> None:
    for typed, data in _alike(g, message):
        for relation, rows in typed.split_edges(
            builtin_messages(typed.flat, data, message)
        ).items():
            g._frames[g._edge_place(relation)][message.out_field] = rows


def _store(g: Featured, results: Mapping[Place, Mapping[str, Tensor]], update: Any) -> None:
    for place, columns in results.items():
        frame = g._frames[place]
        frame._write(None, columns)
        if update is not None:
            frame._write(None, on_nodes(g, place, None, frame, update))


def _reached(
    g: Featured, typed: TypedGraph, rows: Mapping[str, Tensor], field: str
) -> dict[Place, Any]:
    names = dict.fromkeys(relation[2] for relation in typed._schema.relations)
    return {g._place(name, DST): {field: rows[name]} for name in names}


def update_all(g: Featured, message: Any, reducer: Any, update: Any) -> None:
    if not isinstance(reducer, _Reducer):
        raise DGLError("your own functions need one edge type: name it, or use multi_update_all")
    results: dict[Place, Any] = {}
    for typed, data in _alike(g, message):
        rows = typed.split_nodes(on_kernels(typed.flat, data, message, reducer))
        found = _reached(g, typed, rows, reducer.out_field)
        for place in found.keys() & results.keys():
            raise DGLError(f"the messages to {g._name(place)!r} must have one row shape and dtype")
        results |= found
    for place, columns in results.items() if update is not None else ():
        results[place] = on_nodes(g, place, None, ChainMap(columns, g._frames[place]), update)
    _store(g, results, None)


def _at_once(
    g: Featured, work: Mapping[int, Sequence[Any]], across: Any
) -> dict[Place, Any] | None:
    """None unless every relation has the same built-in functions, on floats of one shape."""
    kinds, operands = set(), {}
    for at, (message, reducer, update) in work.items():
        if not (isinstance(message, _Message) and isinstance(reducer, _Reducer) and update is None):
            return None
        rows = operands[g._name((EDGE, at))] = _operands(g, at, message)
        linked = message.out_field == reducer.msg_field and rows[0].is_floating_point()
        kinds.add(
            (linked, message.op, message.targets, reducer.name, reducer.out_field, _kind(rows))
        )
    if len(work) < 2 or len(kinds) > 1 or across not in ("sum", "mean"):
        return None
    linked, op, targets, reduce, field, _ = kinds.pop()
    if not linked or targets not in ("u", "e", "ue") or op == "dot":
        return None
    lhs, rhs = ({relation: rows[at] for relation, rows in operands.items()} for at in (0, -1))
    typed = g._typed if len(work) == len(g._typed._schema.relations) else g._typed.select(operands)
    with _as_dgl_error:
        out = ops.multi_gspmm(
            typed, "copy_rhs" if targets == "e" else op, reduce, lhs, rhs, across=across
        )
    return _reached(g, typed, {name: autocast(rows) for name, rows in out.items()}, field)


def _extreme(across: str, rows: Sequence[Tensor], graphs: Sequence[Graph]) -> Tensor:
    """The max of maxima, or min of minima, to which a relation with no edge adds nothing."""
    empty = torch.stack([per_row(graph.in_degrees() == 0, rows[0]) for graph in graphs])
    whole = torch.stack(list(rows))
    # A real result stands in for each empty one. Where there is none, all are 0.
    first = whole.gather(0, empty.byte().argmin(0, keepdim=True).expand_as(whole[:1]))
    return joined("cross_reducer", across, list(torch.where(empty, first, whole)))


def multi_update_all(g: Featured, functions: Mapping[Any, Any], across: Any, update: Any) -> None:
    work = {}
    for etype, given in functions.items():
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise DGLError(f"{etype!r} needs a message, a reduce and perhaps an update function")
        work[g._relation(etype)] = (*given, None)[:3]
    results = _at_once(g, work, across)
    if results is None:
        lists: dict[Place, dict[str, dict[int, Tensor]]] = defaultdict(lambda: defaultdict(dict))
        for at in sorted(work) if across == "stack" else work:
            into = lists[g._places_of(at)[DST]]
            for name, rows in Flow(g, at).results(*work[at]).items():
                into[name][at] = rows

        def join(found: Mapping[int, Tensor]) -> Any:
            rows = list(found.values())
            if callable(across):
                return across(rows)
            plain = joined("cross_reducer", across, rows)
            alike = all(
                getattr(work[at][1], "name", "") == across and not work[at][2] for at in found
            )
            if len(rows) > 1 and alike and across in ("max", "min"):
                return _extreme(across, rows, list(map(g._typed._relation_graph, found)))
            return plain

        with _as_dgl_error:
            results = {
                at: {name: join(rows) for name, rows in into.items()} for at, into in lists.items()
            }
    _store(g, results, update)


def common_features(
    g: Featured, places: Sequence[Place], names: Iterable[str] | None = None
) -> Frame:
    """The places' rows in turn: of `names`, or else of the features that all have."""
    frames = [g._frames[place] for place in places]
    filled = [frame for frame in frames if frame.num_rows] or frames[:1]
    common = [name for name in filled[0] if all(name in frame for frame in filled)]
    return _joined(frames, common if names is None else names)


def with_origins(g: Featured, frame: Frame, places: Sequence[Place]) -> Frame:
    """With each row's old type and id."""
    numbers = [at + (target == DST) * len(g._places(SRC)) for target, at in places]
    table = torch.tensor([numbers, list(map(g._count, places))], dtype=g.idtype, device=g.device)
    starts = (table[1].cumsum(0) - table[1]).repeat_interleave(table[1])
    frame[NTYPE] = table[0].repeat_interleave(table[1])
    frame[NID] = (torch.arange(frame.num_rows, device=g.device) - starts).to(g.idtype)
    return frame


def flattened(g: Featured, chosen: Sequence[int]) -> tuple[TypedGraph, Frames]:
    """Those relations as one, whose sources are all their source types, and so on."""
    places = [sorted({g._places_of(at)[target] for at in chosen}) for target in (SRC, DST, EDGE)]
    names = [
        "+".join(sorted(name if isinstance(name, str) else name[1] for name in map(g._name, own)))
        for own in places
    ]
    frames = [with_origins(g, common_features(g, own), own) for own in places]
    part, ends = g._typed.select([g._name(place) for place in places[EDGE]]), []
    for side in (SRC, DST):
        starts = {at: sum(map(g._count, places[side][:n])) for n, at in enumerate(places[side])}
        shifts = part._shifts(side, [starts[g._places_of(at)[side]] for at in chosen])
        ends.append(part._local_ends()[side] + shifts)
    relation, counts = (names[SRC], names[EDGE], names[DST]), [f.num_rows for f in frames[:2]]
    graph = relation_graph(relation, ends[0], ends[1], counts[0], counts[1], g.is_block)
    if g.is_block:
        typed = TypedGraph._of_relations(
            schema_of(names[:1], names[1:2], [relation]), [counts[:1], counts[1:]], [graph]
        )
        return typed, {(target, 0): frame for target, frame in enumerate(frames)}
    sides = 1 + (places[SRC] != places[DST])
    typed = TypedGraph._of_relations(
        schema_of(names[:sides], None, [relation]), [counts[:sides]] * 2, [graph]
    )
    return typed, {**{(SRC, at): frames[at] for at in range(sides)}, (EDGE, 0): frames[EDGE]}
