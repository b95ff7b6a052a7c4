"""What user-defined message, reduce and update functions are given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import Tensor


@dataclass
class EdgeBatch:
    """Edges, with a row for each in `src`, `data` and `dst`."""

    src: Mapping[str, Tensor]
    data: Mapping[str, Tensor]
    dst: Mapping[str, Tensor]
    canonical_etype: tuple[str, str, str]
    # Gives their sources, destinations and ids.
    edges: Callable[[], tuple[Tensor, Tensor, Tensor]]
    _count: int

    def __len__(self) -> int:
        return self._count

    batch_size = __len__


@dataclass
class NodeBatch:
    """Nodes. In a reducer they have one in-degree, and `mailbox` holds [nodes, degree, ...]."""

    data: Mapping[str, Tensor]
    mailbox: Mapping[str, Tensor] | None
    ntype: str
    _nodes: Tensor

    def nodes(self) -> Tensor:
        return self._nodes

    def __len__(self) -> int:
        return len(self._nodes)

    batch_size = __len__
