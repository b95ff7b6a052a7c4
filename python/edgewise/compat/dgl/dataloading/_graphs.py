"""Mini-batches of whole graphs."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch.utils import data as _data

from edgewise.compat.dgl._batch import batch
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.base import DGLError


class GraphCollator:
    def collate(self, items: Sequence[Any]) -> Any:
        """As PyTorch collates, with graphs, at any depth, going into a batch."""
        first = items[0]
        if isinstance(first, DGLGraph):
            return batch(items)
        if isinstance(first, Mapping):
            return {key: self.collate([item[key] for item in items]) for key in first}
        if isinstance(first, str | bytes):
            return items
        if isinstance(first, Sequence):
            fields = [self.collate(field) for field in zip(*items, strict=True)]
            return first._make(fields) if hasattr(first, "_make") else fields
        return _data.default_collate(list(items))


class GraphDataLoader(_data.DataLoader[Any]):
    """With `use_ddp`, each process of the default group gets its own share of the data set."""

    def __init__(
        self,
        dataset: Any,
        collate_fn: Any = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        **kwargs: Any,
    ) -> None:
        self.use_ddp = use_ddp
        if use_ddp:
            self.dist_sampler: _data.DistributedSampler[Any] = _data.DistributedSampler(
                dataset,
                shuffle=kwargs.pop("shuffle", False),
                seed=ddp_seed,
                drop_last=kwargs.pop("drop_last", False),
            )
            kwargs["sampler"] = self.dist_sampler
        if collate_fn is None and kwargs.get("batch_size", 1) is not None:
            collate_fn = GraphCollator().collate
        super().__init__(dataset, collate_fn=collate_fn, **kwargs)

    def set_epoch(self, epoch: int) -> None:
        if not self.use_ddp:
            raise DGLError("set_epoch needs a loader made with use_ddp=True")
        self.dist_sampler.set_epoch(epoch)
