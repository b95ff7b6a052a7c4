"""What partitions give: the cut, a rank's memory, two ranks' speed, and a batch's traffic.

docs/performance.md has the method.
"""

import argparse
import itertools
import multiprocessing
import os
import socket
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

import graphs
from edgewise import distributed
from edgewise._train import RECIPES, Batching, Setup, Trainer, task_of
from edgewise.distributed import Part, _communicator

FEATURES, CLASSES, BATCH = 128, 47, 1024
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch._dynamo", "edgewise._train"])


class Store:
    """The graph with random features and labels, and its partitions, each made on first need."""

    def __init__(self, root: Path, graph: str, method: str) -> None:
        self.arrays, self.method = root / graph, method
        if not (self.arrays / "edge_index.npy").exists():
            src, dst, nodes = graphs.catalogue(root)[graph]()
            rng = np.random.default_rng(0)
            split = rng.choice(4, nodes, p=[0.08, 0.01, 0.01, 0.9])
            self.arrays.mkdir(parents=True, exist_ok=True)
            for index, name in enumerate(("train", "val", "test")):
                np.save(self.arrays / f"{name}_mask", split == index)
            np.save(self.arrays / "x", rng.standard_normal((nodes, FEATURES), np.float32))
            np.save(self.arrays / "y", rng.integers(CLASSES, size=nodes))
            np.save(self.arrays / "edge_index", np.stack([src, dst]))

    def parts(self, count: int) -> Path:
        out = self.arrays.with_name(f"{self.arrays.name}-{self.method}-{count}")
        if not out.exists():
            start = time.perf_counter()
            report = distributed.partition(self.arrays, count, out, method=self.method)
            loads = (report.nodes, report.edges, report.train_nodes)
            print(
                f"{count} parts by {self.method} in {time.perf_counter() - start:.0f} s: cut "
                f"{report.cut_edges / sum(report.edges):.1%}, worst balance "
                f"{max(max(load) / statistics.mean(load) for load in loads):.3f}",
                flush=True,
            )
        return out


def _rank(
    job: dict[str, str], core: int | None, root: Path, work: Callable[..., Any], *args: Any
) -> Any:
    os.environ.update(job)
    if core is not None:
        os.sched_setaffinity(0, {core})
    torch.set_num_threads(1)
    distributed.init()
    result = work(distributed.open_part(root), *args)
    distributed.leave()
    return result


def launch(
    store: Store, size: int, pinned: bool, work: Callable[..., Any], *args: Any
) -> list[Any]:
    """`pinned` keeps each rank, with its loader and its transport, to one core."""
    root, cores = store.parts(size), sorted(os.sched_getaffinity(0))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    job = {"WORLD_SIZE": str(size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    with ProcessPoolExecutor(size, _CONTEXT) as pool:
        futures = [
            pool.submit(
                _rank,
                job | {"RANK": str(r), "GLOO_SOCKET_IFNAME": "lo"},
                cores[r] if pinned else None,
                root,
                work,
                *args,
            )
            for r in range(size)
        ]
        return [future.result() for future in futures]


def _loader(part: Part, fanouts: list[int], size: int) -> distributed.Loader:
    assert part.x is not None
    assert part.train_mask is not None
    nodes = part.train_mask.nonzero().flatten()
    return distributed.Loader(part, nodes, fanouts, size, features={"x": part.x}, prefetch=0)


def _held_bytes(part: Part) -> tuple[int, int, int]:
    """The part's files; those with a loader's cache; and the rows of its boundary."""
    files = sum(array.nbytes for array in part._arrays.values())
    cache = _loader(part, [15, 10], BATCH)._cache["x"].nbytes
    return files, files + cache, distributed.FullGraph(part).graph.num_src - part.num_nodes


def memory(store: Store) -> None:
    whole = launch(store, 1, False, _held_bytes)[0][0]
    files, held, boundary = np.max(launch(store, 4, False, _held_bytes), 0)
    print(
        f"the largest of 4 ranks holds {files / whole:.1%} of the whole {whole / 1e6:.0f} MB, "
        f"and {held / whole:.1%} with its cache; the largest boundary is {boundary:,} nodes"
    )


def _step_seconds(part: Part, model: str, sampled: bool) -> float:
    setup = Setup(batching=Batching((15, 10), BATCH) if sampled else None)
    trainer = Trainer(task_of(part), RECIPES[model], 0, setup)
    steps = itertools.chain.from_iterable(map(trainer.steps.training, itertools.count()))
    count = 40 if sampled else 1
    trainer.train(itertools.islice(steps, count // 10 + 1))
    start = time.perf_counter()
    trainer.train(itertools.islice(steps, count))
    return (time.perf_counter() - start) / count


def speed(store: Store, model: str, sampled: bool) -> None:
    """Unpinned, one rank's loader has the second core to itself."""
    setups = [(2, True), (1, True), *([(1, False)] * sampled)]
    rounds = [
        [max(launch(store, size, pinned, _step_seconds, model, sampled)) for size, pinned in setups]
        for _ in range(3)
    ]
    two, *ones = np.median(rounds, 0)
    ratios = (
        f"{one / two:.2f}x one on {cores}"
        for one, cores in zip(ones, ("a core", "both"), strict=False)
    )
    kind = "sampled" if sampled else "full-graph"
    print(
        f"{kind} {model}: two ranks take {two * 1e3:.0f} ms a step, {', '.join(ratios)}", flush=True
    )


def _batch_sizes(part: Part) -> list[float]:
    loader, comm = _loader(part, [15, 10, 5], BATCH * part.num_parts), _communicator.current()
    sizes = []
    for step in itertools.islice(loader._steps(0), 3):
        before = comm.received
        batch = comm.worker.submit(loader._make, *step).result()
        edges = sum(block.num_edges for block in batch.blocks)
        sizes.append([len(batch.nodes), edges, comm.received - before])
    return list(np.mean(sizes, 0))


def traffic(store: Store) -> None:
    nodes, edges, received = np.mean(launch(store, 16, False, _batch_sizes), 0)
    print(
        f"each of 16 ranks, for {BATCH} seeds and [15, 10, 5]: {nodes:,.0f} input nodes, "
        f"{edges:,.0f} edges, {received / 1e6:.1f} MB from other ranks"
    )


def main() -> None:
    measures: dict[str, Callable[[Store], None]] = {
        "memory": memory,
        "sage": lambda store: speed(store, "sage", True),
        "gat": lambda store: speed(store, "gat", True),
        "full-gat": lambda store: speed(store, "gat", False),
        "traffic": traffic,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--graph", default="products")
    parser.add_argument("--method", choices=["metis", "stream"], default="metis")
    parser.add_argument("--keep", type=Path, help="a folder for the partitions, to use them again")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(args.keep or Path(scratch), args.graph, args.method)
        for name in args.only:
            measures[name](store)


if __name__ == "__main__":
    main()
