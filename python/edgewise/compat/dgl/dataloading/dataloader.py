"""Mini-batches of one graph's nodes or edges."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import data as _data

from edgewise._arrays import DST
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.dataloading._transit import Transit
from edgewise.compat.dgl.utils import recursive_apply
from edgewise.sampling._steps import adjacency_of


class _Steps:
    """For each step, the places of its seeds. The main process draws them, for all workers."""

    def __init__(self, places: Any, batch_size: int, shuffle: bool, drop_last: bool) -> None:
        if batch_size < 1:
            raise DGLError(f"batch_size must be at least 1, got {batch_size}")
        self.places, self.size, self.shuffle = places, batch_size, shuffle
        self.count = len(places) // batch_size if drop_last else -(-len(places) // batch_size)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        places = np.random.permutation(self.places) if self.shuffle else self.places
        return (places[step * self.size : (step + 1) * self.size] for step in range(self.count))


class _Seeds(_data.Dataset[Any]):
    """Ids, or a dict of them by type, as one list."""

    def __init__(self, indices: Any) -> None:
        self.keys = list(indices) if isinstance(indices, Mapping) else None
        self.lists = [
            torch.as_tensor(ids)
            for ids in (indices.values() if self.keys is not None else [indices])
        ]
        self.bounds = np.cumsum([0, *map(len, self.lists)])

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def __getitem__(self, places: Any) -> Any:
        if self.keys is None:
            return self.lists[0][torch.from_numpy(places)]
        types = np.searchsorted(self.bounds, places, "right") - 1
        return {
            self.keys[at]: self.lists[at][torch.from_numpy(places[types == at] - self.bounds[at])]
            for at in np.unique(types)
        }


class _Collate:
    def __init__(self, graph: Any, sampler: Any) -> None:
        self.graph, self.sampler = graph, sampler

    def __call__(self, seeds: Any) -> Any:
        batch = self.sampler.sample(self.graph, seeds)
        return (
            recursive_apply(batch, Transit(self.graph).pack) if _data.get_worker_info() else batch
        )


def _share_of_this_rank(count: int, drop_last: bool) -> Any:
    """Equally many for every rank: the last takes some of the first's too, or a few are dropped."""
    rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
    share = count // ranks if drop_last else -(-count // ranks)
    return np.arange(rank * share, (rank + 1) * share) % max(count, 1)


class _OnCores:
    def __init__(self, cores: Sequence[int], then: Any) -> None:
        self.cores, self.then = cores, then

    def __call__(self, worker: int) -> None:
        os.sched_setaffinity(0, [self.cores[worker]])
        if self.then is not None:
            self.then(worker)


class DataLoader(_data.DataLoader[Any]):
    """Gives `graph_sampler.sample(graph, seeds)` for each `batch_size` of `indices`, on `device`.

    With `use_ddp`, each process of the default group gets its own share. Sampling runs on the CPU,
    so the options for prefetching threads, streams and `use_uva` change nothing.
    """

    def __init__(
        self,
        graph: Any,
        indices: Any,
        graph_sampler: Any,
        device: Any = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        batch_size: int = 1,
        drop_last: bool = False,
        shuffle: bool = False,
        use_prefetch_thread: bool | None = None,
        use_alternate_streams: bool | None = None,
        pin_prefetcher: bool | None = None,
        use_uva: bool = False,
        gpu_cache: Any = None,
        **kwargs: Any,
    ) -> None:
        self.graph, self.indices, self.graph_sampler = graph, indices, graph_sampler
        self.device = torch.device(
            device if device is not None else "cuda" if use_uva else graph.device
        )
        self.use_ddp, self.ddp_seed, self.use_uva = use_ddp, ddp_seed, use_uva
        if isinstance(graph, DGLGraph) and kwargs.get("num_workers"):
            if graph.device.type != "cpu":
                raise ValueError("worker processes need a graph on the CPU: set num_workers=0")
            adjacency_of(graph._typed, DST)  # once, and not by each worker in each epoch
        collate = _Collate(graph, graph_sampler)
        if isinstance(indices, _data.Dataset):  # which gives whole batches
            super().__init__(indices, batch_size=None, collate_fn=collate, **kwargs)
            return
        seeds = _Seeds(indices)
        places = _share_of_this_rank(len(seeds), drop_last) if use_ddp else np.arange(len(seeds))
        steps = _Steps(places, batch_size, shuffle, drop_last)
        super().__init__(seeds, batch_size=None, sampler=steps, collate_fn=collate, **kwargs)

    def __iter__(self) -> Any:
        def arrived(item: Any) -> Any:
            item = transit.unpack(item)
            return item.to(self.device) if isinstance(item, Tensor | DGLGraph) else item

        transit = Transit(self.graph)
        return (recursive_apply(batch, arrived) for batch in super().__iter__())

    @contextlib.contextmanager
    def enable_cpu_affinity(
        self,
        loader_cores: Sequence[int] | None = None,
        compute_cores: Sequence[int] | None = None,
        verbose: bool = True,
    ) -> Iterator[None]:
        """Gives each worker a core and PyTorch the rest, if there are enough to go round."""
        allowed, before, threads = (
            sorted(os.sched_getaffinity(0)),
            self.worker_init_fn,
            torch.get_num_threads(),
        )
        loading = list(loader_cores or allowed[: self.num_workers])
        computing = list(compute_cores or set(allowed) - set(loading))
        if loader_cores and len(loading) != self.num_workers:
            raise DGLError(
                f"loader_cores must have a core for each of the {self.num_workers} workers"
            )
        if not self.num_workers or not computing:
            yield
            return
        try:
            os.sched_setaffinity(0, computing)
            torch.set_num_threads(min(len(computing), threads))
            self.worker_init_fn = _OnCores(loading, before)
            yield
        finally:
            self.worker_init_fn = before
            os.sched_setaffinity(0, allowed)
            torch.set_num_threads(threads)
