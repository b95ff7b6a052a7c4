"""What `g.nodes`, `g.edges` and the `ndata` of a graph with several types are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

from torch import Tensor

from edgewise._arrays import EDGE
from edgewise.compat.dgl._features import Featured
from edgewise.compat.dgl._types import Place
from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.frame import Frame, _take


class _Space(NamedTuple):
    data: MutableMapping[str, Tensor]


class _Some(MutableMapping[str, Tensor]):
    """Some rows of a frame, to read and to write."""

    def __init__(self, frame: Frame, ids: Tensor) -> None:
        self._frame, self._ids = frame, ids

    def __getitem__(self, name: str) -> Tensor:
        return _take(self._frame[name], self._ids)

    def __setitem__(self, name: str, rows: Tensor) -> None:
        self._frame._write(self._ids, {name: rows})

    def __delitem__(self, name: str) -> None:
        raise DGLError(f"feature {name!r} can be deleted as a whole only, not for some rows")

    def __iter__(self) -> Iterator[str]:
        return iter(self._frame)

    def __len__(self) -> int:
        return len(self._frame)


def _whole(key: object) -> bool:
    if isinstance(key, slice) and key != slice(None):
        raise DGLError(f"the only slice that can be used here is [:], got {key}")
    return key is None or isinstance(key, slice)


class HeteroNodeView:
    """Called, gives the ids. `view[ntype]`, `view[ids]` and `view[ids, ntype]` have `data`."""

    def __init__(self, graph: Featured, only: int | None = None) -> None:
        self._graph, self._only = graph, only

    def __call__(self, ntype: str | None = None) -> Tensor:
        return self._graph._every(self._graph._place(ntype, self._only))

    def __getitem__(self, key: Any) -> _Space:
        if not isinstance(key, tuple):
            key = (None, key) if isinstance(key, str) else (key, None)
        nodes, place = key[0], self._graph._place(key[1], self._only)
        frame = self._graph._frames[place]
        return _Space(
            frame if _whole(nodes) else _Some(frame, self._graph._ids("nodes", nodes, place))
        )


class HeteroEdgeView:
    """`view()` is `all_edges()`. `view[etype]`, `view[ids]` and `view[u, v]` have `data`."""

    def __init__(self, graph: Featured) -> None:
        self._graph = graph

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._graph.all_edges(*args, **kwargs)

    def __getitem__(self, key: Any) -> _Space:
        named = isinstance(key, str) or (isinstance(key, tuple) and len(key) == 3)
        frame = self._graph._frames[self._graph._edge_place(key if named else None)]
        whole = named or _whole(key)
        return _Space(frame if whole else _Some(frame, self._graph._named_edges(key, None)))


class _ByType(MutableMapping[str, Any]):
    """Each feature as a dict from type to tensor. In a block, a type's name means its sources."""

    def __init__(self, graph: Featured, places: list[Place]) -> None:
        self._graph, self._of_edges = graph, places[0][0] == EDGE
        self._frames: dict[Any, Frame] = {}
        for place in places:
            self._frames.setdefault(graph._name(place), graph._frames[place])

    def __getitem__(self, name: str) -> dict[Any, Tensor]:
        return {key: frame[name] for key, frame in self._frames.items() if name in frame}

    def __setitem__(self, name: str, columns: Mapping[Any, Tensor]) -> None:
        if not isinstance(columns, Mapping):
            raise DGLError(
                f"there are the types {list(self._frames)}, so feature {name!r} takes a dict by "
                "type: or use nodes[type].data, srcdata, dstdata or edges[type].data"
            )
        for key, column in columns.items():
            if self._of_edges:
                frame = self._frames[self._graph.to_canonical_etype(key)]
            else:
                frame = (
                    self._frames[key]
                    if key in self._frames
                    else self._graph._frames[self._graph._place(key)]
                )
            frame[name] = column

    def __delitem__(self, name: str) -> None:
        for frame in self._frames.values():
            frame.pop(name, None)

    def __contains__(self, name: object) -> bool:
        return any(name in frame for frame in self._frames.values())

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(name for frame in self._frames.values() for name in frame))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __repr__(self) -> str:
        return repr(dict(self))
