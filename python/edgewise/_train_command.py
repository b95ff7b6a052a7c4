"""Train a node classifier, and report its test accuracy at the best validation epoch."""

import argparse
import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from torch import Tensor

from edgewise import _train, io, plan
from edgewise._models import RECIPES


def _whole_number(lowest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) < 2**63:
            raise argparse.ArgumentTypeError(f"must be a whole number from {lowest}, got {text!r}")
        return int(text)

    return parse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        help="an .npz with edge_index, x, y, train_mask, val_mask and test_mask",
    )
    parser.add_argument("--model", choices=RECIPES, default="gat", help="default: gat")
    parser.add_argument("--seed", type=_whole_number(0), default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--epochs", type=_whole_number(1), metavar="N", help="at most; default: the model's recipe"
    )
    parser.add_argument(
        "--export", type=Path, metavar="FILE", help="save the trained model and the graph as a plan"
    )


@contextlib.contextmanager
def _progress(epochs: int) -> Iterator[Callable[[_train.Epoch], None]]:
    try:
        from tqdm import tqdm
    except ImportError:
        print("for a progress bar: pip install 'edgewise[train]'", file=sys.stderr)
        yield lambda epoch: None
        return
    # In a log file, a line every few seconds is enough.
    with tqdm(total=epochs, unit="epoch", mininterval=0.1 if sys.stderr.isatty() else 5) as bar:

        def advance(epoch: _train.Epoch) -> None:
            bar.set_postfix_str(f"validation {epoch.val_accuracy:.3f}", refresh=False)
            bar.update()

        yield advance


def _check_target(target: Path, data: Path) -> None:
    """Before training, whose result would otherwise be lost."""
    if target.is_dir() or not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise OSError(f"--export must name a file in a folder that can be written, got {target}")
    if target.exists() and target.samefile(data):
        raise ValueError(f"--export must name another file than the data, got {target}")


def _export(task: _train.Task, trained: _train.Trained, target: Path) -> None:
    def classify(x: Tensor) -> dict[str, Tensor]:
        return {"scores": trained.model(trained.graph, task.normalise(x)), "classes": task.labels}

    plan.compile(classify, task.x).save(target)
    print(f"plan: {target}")


def run(args: argparse.Namespace) -> None:
    data = io.read_graph(args.data)
    if args.export:
        _check_target(args.export, Path(args.data))
    try:
        task = _train.task_of(data)
    except ValueError as error:
        raise ValueError(f"{args.data}: {error}") from None
    recipe = RECIPES[args.model]
    recipe = dataclasses.replace(recipe, epochs=args.epochs or recipe.epochs)
    print(
        f"{args.model} on {task.graph.num_nodes:,} nodes, {task.graph.num_edges:,} edges, "
        f"{task.x.shape[1]:,} features, {len(task.labels)} classes",
        flush=True,
    )
    with _progress(recipe.epochs) as advance:
        trained = _train.fit(task, recipe, args.seed, advance)
    best = trained.best
    print(f"best epoch: {best.number}, validation accuracy: {best.val_accuracy:.3f}")
    try:
        if args.export:
            _export(task, trained, args.export)
    finally:
        print(f"test accuracy: {best.test_accuracy:.3f}")
