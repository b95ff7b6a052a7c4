"""Train a node classifier, and report its test accuracy at the best validation epoch."""

import argparse
import contextlib
import dataclasses
import hashlib
import itertools
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edgewise import _file_options, _train, io, plan
from edgewise._arrays import MAX_COUNT
from edgewise._train._checkpoint import Checkpoint, open_checkpoint
from edgewise._train._models import RECIPES, Recipe
from edgewise._train._steps import Batching
from edgewise._train._task import Task, task_of
from edgewise.cli._options import whole_number
from edgewise.distributed import Part, _communicator, _folder
from edgewise.io._predictions import check_format

_BATCH_SIZE = 1024
_OUTPUTS = ("export", "predictions", "checkpoint")


def _fanouts(text: str) -> tuple[int, ...]:
    words = [word.strip() for word in text.split(",")]
    if len(words) != 2 or not all(re.fullmatch(r"[1-9][0-9]{0,8}|all", word) for word in words):
        raise argparse.ArgumentTypeError(
            f"must be a number from 1, or 'all', for each of two layers, as in 15,10; got {text!r}"
        )
    return tuple(-1 if word == "all" else int(word) for word in words)


def _rate(text: str) -> float:
    rate = math.nan
    with contextlib.suppress(ValueError):
        rate = float(text)
    if not 0 <= rate < 1:
        raise argparse.ArgumentTypeError(f"must be at least 0 and below 1, got {text!r}")
    return rate


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        help=f"{_file_options.KINDS}; or, under torchrun, a folder from `edgewise partition`",
    )
    parser.add_argument("--model", choices=RECIPES, default="gat", help="default: gat")
    parser.add_argument("--seed", type=whole_number(0), default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--epochs", type=whole_number(1), metavar="N", help="at most; default: the model's recipe"
    )
    parser.add_argument("--dropout", type=_rate, metavar="P", help="default: the model's recipe")
    parser.add_argument(
        "--device", choices=_communicator.BACKENDS, default="cpu", help="default: cpu"
    )
    parser.add_argument(
        "--export", type=Path, metavar="FILE", help="save the trained model and the graph as a plan"
    )
    parser.add_argument(
        "--predictions", type=Path, metavar="FILE", help="save each node's class, as .csv or .xlsx"
    )
    parser.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="save the run here, and resume from here"
    )
    parser.add_argument(
        "--checkpoint-every", type=whole_number(1), metavar="N", help="epochs; default: 1"
    )
    _file_options.configure(parser)
    group = parser.add_argument_group("mini-batches")
    group.add_argument(
        "--fanout", type=_fanouts, metavar="N,N", help="neighbours to sample, the input layer first"
    )
    group.add_argument(
        "--batch-size",
        type=whole_number(1, MAX_COUNT),
        metavar="N",
        help=f"over all ranks; default: {_BATCH_SIZE}",
    )
    group = parser.add_argument_group("several ranks")
    group.add_argument(
        "--cache-rows",
        type=whole_number(0, MAX_COUNT),
        metavar="N",
        help="other ranks' feature rows to keep; default: a fifth as many as a rank's own",
    )
    group.add_argument(
        "--timeout",
        type=whole_number(1, 10**6),
        default=_communicator.TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="how long to wait for another rank; default: %(default)s",
    )


@contextlib.contextmanager
def _progress(done: int, epochs: int, shown: bool) -> Iterator[Callable[[_train.Epoch], None]]:
    try:
        from tqdm import tqdm
    except ImportError:
        if shown:
            print("for a progress bar: pip install 'edgewise[train]'", file=sys.stderr)
        yield lambda epoch: None
        return
    # In a log file, a line every few seconds is enough.
    interval = 0.1 if sys.stderr.isatty() else 5
    with tqdm(
        total=epochs, initial=done, unit="epoch", mininterval=interval, disable=not shown
    ) as bar:

        def advance(epoch: _train.Epoch) -> None:
            bar.set_postfix_str(f"validation {epoch.val_accuracy:.3f}", refresh=False)
            bar.update()

        yield advance


def _check_target(option: str, target: Path, *sources: str | None) -> None:
    """Before training, whose result would otherwise be lost."""
    if target.is_dir() or not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise OSError(f"{option} must name a file in a folder that can be written, got {target}")
    if target.exists() and any(map(target.samefile, filter(None, sources))):
        raise ValueError(f"{option} must name another file than the data, got {target}")


def _outputs(args: argparse.Namespace) -> dict[str, Path]:
    return {f"--{name}": getattr(args, name) for name in _OUTPUTS if getattr(args, name)}


def _check_options(args: argparse.Namespace) -> None:
    for option, needed in [
        ("batch_size", "fanout"),
        ("cache_rows", "fanout"),
        ("checkpoint_every", "checkpoint"),
    ]:
        if getattr(args, option) is not None and getattr(args, needed) is None:
            raise ValueError(f"--{option.replace('_', '-')} needs --{needed}")
    for (option, one), (rival, other) in itertools.combinations(_outputs(args).items(), 2):
        if one.resolve() == other.resolve():
            raise ValueError(f"{option} must name another file than {rival}, got {one}")


def _export(task: Task, trained: _train.Trained, target: Path) -> None:
    model = trained.model.cpu()

    def classify(x: Tensor) -> dict[str, Tensor]:
        return {"scores": model(trained.graph, task.normalise(x)), "classes": task.labels}

    plan.compile(classify, task.x).save(target)
    print(f"plan: {target}")


def _predict(data: io.GraphData, task: Task, trained: _train.Trained, target: Path) -> None:
    with torch.no_grad():
        scores = trained.model.cpu()(trained.graph, task.x)
    io.write_predictions(target, data, scores, task.labels)
    print(f"predictions: {target}")


def _read_task(
    args: argparse.Namespace, comm: _communicator.Communicator
) -> tuple[io.GraphData | Part, Task]:
    path = Path(args.data)
    in_parts = _folder.is_partition(path)
    with comm.together():
        if comm.size > 1 and not in_parts:
            raise ValueError(
                f"{comm.size} ranks need a folder from `edgewise partition DATA --parts "
                f"{comm.size} --out DIR`, and {path} is not one"
            )
        if in_parts:
            _file_options.refuse(args, f"{path} is a folder")
            for option in sorted(_outputs(args).keys() - {"--checkpoint"}):
                raise ValueError(f"{option} needs the whole graph; with parts, use --checkpoint")
    data = _folder.open_part(path) if in_parts else _file_options.read_for_training(path, args)
    with comm.together():
        for option, target in _outputs(args).items():
            if comm.rank == 0:
                _check_target(option, target, args.data, args.nodes)
    try:
        task = task_of(data)
    except ValueError as error:
        raise ValueError(f"{args.nodes or path}: {error}") from None
    if isinstance(data, io.GraphData):
        if args.predictions:
            check_format(args.predictions, data.graph.num_nodes)
        _file_options.report(data)
    return data, task


def _fingerprint(task: Task) -> str:
    if isinstance(task.graph, Part):
        return task.graph._checksum
    state = hashlib.sha256()
    for array in (*task.graph.edges(), task.stored_x, task.y, task.train, task.val, task.test):
        state.update(array.contiguous().numpy().data)
    return state.hexdigest()


def _open_checkpoint(args: argparse.Namespace, task: Task, recipe: Recipe) -> Checkpoint | None:
    """Also checks that every rank was given the same command."""
    settings: dict[str, Any] = {
        "the world size": task.comm.size,
        "--model": args.model,
        "--seed": args.seed,
        "--dropout": recipe.dropout,
        "--fanout": args.fanout,
        "--batch-size": args.fanout and (args.batch_size or _BATCH_SIZE),
    }
    every = args.checkpoint and (args.checkpoint_every or 1)
    task.comm.agree(settings | {"--epochs": recipe.epochs, "--checkpoint's interval": every})
    if not args.checkpoint:
        return None
    settings["the data's checksum"] = _fingerprint(task)
    return open_checkpoint(task.comm, args.checkpoint, every, settings)


def _describe(task: Task, model: str) -> str:
    if isinstance(task.graph, Part):
        nodes, edges = task.graph.total_nodes, task.graph.total_edges
    else:
        nodes, edges = task.graph.num_nodes, task.graph.num_edges
    ranks = f", over {task.comm.size} ranks" if task.comm.size > 1 else ""
    return (
        f"{model} on {nodes:,} nodes, {edges:,} edges, {task.stored_x.shape[1]:,} features, "
        f"{len(task.labels)} classes{ranks}"
    )


def _run(args: argparse.Namespace) -> None:
    _check_options(args)
    device = _communicator.init(args.device, args.timeout)
    data, task = _read_task(args, _communicator.current())
    recipe = RECIPES[args.model]
    dropout = recipe.dropout if args.dropout is None else args.dropout
    recipe = dataclasses.replace(recipe, epochs=args.epochs or recipe.epochs, dropout=dropout)
    checkpoint = _open_checkpoint(args, task, recipe)
    batching = args.fanout and Batching(
        args.fanout, args.batch_size or _BATCH_SIZE, args.cache_rows
    )
    done = checkpoint.state["epoch"] if checkpoint and checkpoint.state else 0
    speaks = task.comm.rank == 0
    if speaks:
        resuming = f"\nresuming from {args.checkpoint}, after epoch {done}" if done else ""
        print(_describe(task, args.model) + resuming, flush=True)
    with _progress(done, recipe.epochs, speaks) as advance:
        setup = _train.Setup(device, batching, checkpoint)
        trained = _train.fit(task, recipe, args.seed, advance, setup)
    _communicator.leave()
    if not speaks:
        return
    best = trained.best
    print(f"best epoch: {best.number}, validation accuracy: {best.val_accuracy:.3f}")
    try:
        if args.predictions and isinstance(data, io.GraphData):
            _predict(data, task, trained, args.predictions)
        if args.export:
            _export(task, trained, args.export)
    finally:
        print(f"test accuracy: {best.test_accuracy:.3f}")


def run(args: argparse.Namespace) -> None:
    try:
        with _communicator.in_contact():
            _run(args)
    except ConnectionError as error:
        if "WORLD_SIZE" not in os.environ:
            raise
        resume = f"; the same command resumes from {args.checkpoint}" if args.checkpoint else ""
        sys.stdout.flush()
        print(f"edgewise: error: {error}{resume}", file=sys.stderr, flush=True)
        # An orderly exit would wait again, in every thread that has a message under way.
        os._exit(1)
