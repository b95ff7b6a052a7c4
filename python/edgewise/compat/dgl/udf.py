"""What user-defined message, reduce and update functions are given. The fields that start with an
underscore have DGL's names, for clients read them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass
class EdgeBatch:
    """Edges, with a row for each in `src`, `data` and `dst`."""

    _graph: Any
    _eid: Tensor
    _etype: tuple[str, str, str]
    _src_data: Mapping[str, Tensor]
    _edge_data: Mapping[str, Tensor]
    _dst_data: Mapping[str, Tensor]

    @property
    def src(self) -> Any:
        return self._src_data

    @property
    def data(self) -> Any:
        return self._edge_data

    @property
    def dst(self) -> Any:
        return self._dst_data

    @property
    def canonical_etype(self) -> Any:
        return self._etype

    def edges(self) -> tuple[Tensor, Tensor, Tensor]:
        """Their sources, destinations and ids."""
        src, dst = self._graph._ends(self._eid, self._etype)
        return src, dst, self._eid

    def __len__(self) -> int:
        return self._eid.shape[0]

    batch_size = __len__


@dataclass
class NodeBatch:
    """Nodes. In a reducer they have one in-degree, and `mailbox` holds [nodes, degree, ...]."""

    _graph: Any
    _nodes: Tensor
    _ntype: str
    _data: Mapping[str, Tensor]
    _msgs: Mapping[str, Tensor] | None = None

    @property
    def data(self) -> Any:
        return self._data

    @property
    def mailbox(self) -> Any:
        return self._msgs

    @property
    def ntype(self) -> Any:
        return self._ntype

    def nodes(self) -> Tensor:
        return self._nodes

    def __len__(self) -> int:
        return self._nodes.shape[0]

    batch_size = __len__
