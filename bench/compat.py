"""Races the DGL stand-in against DGL. docs/performance.md has the method.

It needs DGL, dgllife and RDKit in this environment.
"""

import argparse
import contextlib
import csv
import itertools
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import edgewise.compat

TASKS = {
    "bbbp": ("BBBP", functional.binary_cross_entropy_with_logits),
    "esol": ("measured log solubility in mols per litre", functional.mse_loss),
}


def seconds(call: Callable[[], object]) -> float:
    """On one thread, processor time: the elapsed time less what other programs took."""
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    start = clock()
    call()
    return clock() - start


def in_turns(rounds: int, *timers: Callable[[], float]) -> list[float]:
    samples = [[timer() for timer in timers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def featurize(table: Path, kind: str, cache: Path) -> None:
    import dgl
    from dgllife import utils
    from rdkit import RDLogger

    RDLogger.DisableLog("rdApp.*")
    if kind == "gat":
        convert = partial(utils.smiles_to_bigraph, node_featurizer=utils.CanonicalAtomFeaturizer())
    else:
        convert = partial(
            utils.smiles_to_complete_graph,
            node_featurizer=utils.PAGTNAtomFeaturizer(),
            edge_featurizer=utils.PAGTNEdgeFeaturizer(max_length=5),
        )
    with table.open() as file:
        rows = [row for row in csv.DictReader(file) if row["smiles"].strip()]
    made = [(convert(row["smiles"], add_self_loop=True), row[TASKS[table.stem][0]]) for row in rows]
    labels = torch.tensor([[float(label)] for g, label in made if g is not None])
    dgl.save_graphs(str(cache), [g for g, _ in made if g is not None], {"y": labels})


class Training:
    """One side of the race. Each has a process of its own, for each has its own `dgl`."""

    current: "Training"

    def __init__(self, cache: Path, kind: str, task: str, batch_size: int) -> None:
        import dgl
        from dgllife import model as zoo

        torch.set_num_threads(1)
        torch.manual_seed(0)
        molecules, labels = dgl.load_graphs(str(cache))
        samples = list(zip(molecules, labels["y"], strict=True))
        self.batches = dgl.dataloading.GraphDataLoader(samples, batch_size=batch_size)
        widths = [rows.shape[1] for rows in self.features(molecules[0])]
        if kind == "gat":
            self.model = zoo.GATPredictor(*widths)
        else:
            self.model = zoo.PAGTNPredictor(widths[0], 256, 32, widths[1], dropout=0)
        self.loss: Any = TASKS[task][1]
        self.optimizer = torch.optim.Adam(self.model.parameters())

    @staticmethod
    def features(g: Any) -> list[Any]:
        return [g.ndata["h"], *(g.edata[name] for name in g.edata)]

    def gradients(self, g: Any, labels: Any) -> Any:
        self.optimizer.zero_grad()
        out = self.model(g, *self.features(g))
        self.loss(out, labels).backward()
        return out

    def first_step(self, checkpoint: Path) -> list[Any]:
        """Outputs and gradients, from the weights that the first side to come saved."""
        if not checkpoint.exists():
            torch.save(self.model.state_dict(), checkpoint)
        self.model.load_state_dict(torch.load(checkpoint))
        out = self.gradients(*next(iter(self.batches)))
        return [t.detach().numpy() for t in (out, *(p.grad for p in self.model.parameters()))]

    def epoch(self) -> float:
        return seconds(self._train)

    def _train(self) -> None:
        for batch in self.batches:
            self.gradients(*batch)
            self.optimizer.step()


def _begin(*setting: Any) -> None:
    Training.current = Training(*setting)


def _perform(method: str, *args: Any) -> Any:
    return getattr(Training.current, method)(*args)


def ask(side: Executor, method: str, *args: Any) -> Any:
    return side.submit(_perform, method, *args).result()


def race(args: argparse.Namespace) -> None:
    spawn = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sides = [
            stack.enter_context(ProcessPoolExecutor(1, spawn, initializer))
            for initializer in (None, edgewise.compat.install)
        ]
        for kind, task, size in itertools.product(args.models, args.tasks, args.batch_sizes):
            cache = (args.cache or scratch) / f"{task}-{kind}.bin"
            if not cache.exists():
                sides[0].submit(featurize, args.data / f"{task}.csv", kind, cache).result()
            for side in sides:
                side.submit(_begin, cache, kind, task, size).result()
            steps = [ask(side, "first_step", scratch / f"{task}-{kind}.pt") for side in sides]
            gap = max(
                np.abs(a - b).max() / max(np.abs(a).max(), 1) for a, b in zip(*steps, strict=True)
            )
            if not gap < 1e-4:
                raise AssertionError(f"{kind} on {task}: DGL and edgewise differ by {gap:.1e}")
            theirs, ours = in_turns(args.rounds, *(partial(ask, side, "epoch") for side in sides))
            print(
                f"{kind:6}{task}, batches of {size:3}: DGL {theirs:.3f} s, edgewise {ours:.3f} s, "
                f"{theirs / ours:.2f}x; outputs and gradients within {gap:.0e}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--models", nargs="+", choices=["gat", "pagtn"], default=["gat", "pagtn"])
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[32, 128])
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="has the CSV files"
    )
    parser.add_argument("--cache", type=Path, help="a folder to keep featurized molecules in")
    race(parser.parse_args())


if __name__ == "__main__":
    main()
