"""Train a model of the nodes' labels, and report its test scores at the best validation epoch."""

import argparse
import contextlib
import dataclasses
import hashlib
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edgewise import _file_options, _structural, _train, io, plan
from edgewise._arrays import MAX_COUNT
from edgewise._train import _outputs, _report
from edgewise._train._checkpoint import Checkpoint, read_state
from edgewise._train._predictor import Predictor
from edgewise._train._recipes import RECIPES, Recipe, choose
from edgewise._train._steps import Batching
from edgewise._train._task import KINDS, Task, task_of
from edgewise.cli._options import whole_number
from edgewise.distributed import Part, _communicator, _folder
from edgewise.io import _predictions

_BATCH_SIZE = 1024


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
    parser.add_argument("--model", choices=RECIPES, help="default: one that suits the data")
    parser.add_argument("--task", choices=KINDS, help="default: what the labels suggest")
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
    parser.add_argument("--predictions", type=Path, metavar="FILE", help=_outputs.TABLES)
    parser.add_argument(
        "--save", type=Path, metavar="FILE", help="save the model, for `edgewise predict`"
    )
    parser.add_argument(
        "--curve", type=Path, metavar="FILE", help="draw the losses, as .png, .svg or .pdf"
    )
    parser.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="save the run here, and resume from here"
    )
    parser.add_argument(
        "--checkpoint-every", type=whole_number(1), metavar="N", help="epochs; default: 1"
    )
    _outputs.configure(parser)
    _file_options.configure(parser, training=True)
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


def _check_options(args: argparse.Namespace, comm: _communicator.Communicator) -> None:
    for option, needed in [
        ("batch_size", "fanout"),
        ("cache_rows", "fanout"),
        ("checkpoint_every", "checkpoint"),
    ]:
        if getattr(args, option) is not None and getattr(args, needed) is None:
            raise ValueError(f"--{option.replace('_', '-')} needs --{needed}")
    if _folder.is_partition(Path(args.data)):
        _file_options.refuse(args, f"{args.data} is a folder")
        if args.directed:
            raise ValueError("--directed is for `edgewise partition`: parts keep their edges")
        for name in sorted(_outputs.given(args).keys() & {"export", "predictions"}):
            raise ValueError(f"--{name} needs the whole graph; with parts, use --save")
    elif comm.size > 1:
        raise ValueError(
            f"{comm.size} ranks need a folder from `edgewise partition DATA --parts "
            f"{comm.size} --out DIR`, and {args.data} is not one"
        )
    if comm.rank == 0:
        _outputs.check(args, args.data, args.nodes)


def _resume_options(args: argparse.Namespace, defaults: dict[str, Any]) -> None:
    for name, value in defaults.items():
        idle = (name == "directed" and args.undirected) or (name == "features" and not args.nodes)
        if not idle and getattr(args, name) in (None, False) and name != "dropout":
            setattr(args, name, value)
    args.dropout = defaults["dropout"] if args.dropout is None else args.dropout


def _checksum(data: io.GraphData | Part, task: Task, made_features: bool) -> str:
    if isinstance(data, Part):
        return data._checksum
    state, x = hashlib.sha256(), data.x
    assert x is not None
    rows = () if made_features else (x.indices(), x.values()) if x.is_sparse else (x,)
    weights = () if task.weights is None else (task.weights,)
    for array in (*data.graph.edges(), *rows, task.y, task.train, task.val, task.test, *weights):
        state.update(array.contiguous().numpy().data)
    return state.hexdigest()


@dataclasses.dataclass(frozen=True)
class _Input:
    task: Task
    data: io.GraphData | None  # without its features, which the task has; None for a part
    positions: Tensor | None
    checksum: str | None


def _read(args: argparse.Namespace, resumes_dense: bool) -> _Input:
    path, placed = Path(args.data), None
    data: io.GraphData | Part
    if _folder.is_partition(path):
        data = _folder.open_part(path)
    else:
        data = _file_options.read_for_model(path, args, sparse=not resumes_dense)
        if data.y is None:
            hint = "--label names their column" if args.nodes else "--nodes gives a table of them"
            raise ValueError(
                f"{args.nodes or path}: training needs labels ({hint}), and found none in: "
                + "; ".join(data.notes)
            )
        if args.predictions:
            _predictions.format_of(args.predictions, data.graph.num_nodes)
        if data.x is None:
            data = _structural.with_features(data, placed := _structural.positions(data.graph))
        data = _file_options.with_split(data)
    try:
        task = task_of(data, args.task, weighted=not args.unweighted)
    except ValueError as error:
        raise ValueError(f"{args.nodes or path}: {error}") from None
    checksum = args.checkpoint and _checksum(data, task, placed is not None)
    if isinstance(data, Part):
        return _Input(task, None, None, checksum)
    _file_options.report(data)
    return _Input(task, dataclasses.replace(data, x=None), placed, checksum)


def _open_checkpoint(
    args: argparse.Namespace, given: _Input, recipe: Recipe, state: dict[str, Any] | None
) -> Checkpoint | None:
    """Also checks that every rank was given the same command."""
    task = given.task
    settings: dict[str, Any] = {
        "the world size": task.comm.size,
        "--model": recipe.name,
        "--task": task.kind,
        "--seed": args.seed,
        "--dropout": recipe.dropout,
        "--fanout": args.fanout,
        "--batch-size": args.fanout and (args.batch_size or _BATCH_SIZE),
        "the use of weights": task.weights is not None,
    }
    every = args.checkpoint and (args.checkpoint_every or 1)
    task.comm.agree(settings | {"--epochs": recipe.epochs, "--checkpoint's interval": every})
    if not args.checkpoint:
        return None
    settings["the data's checksum"] = given.checksum
    chosen = {"model": recipe.name, "task": task.kind, "dropout": recipe.dropout}
    chosen |= {"directed": args.directed, "unweighted": args.unweighted}
    return Checkpoint(
        args.checkpoint, every, settings, state["defaults"] if state else chosen, state
    )


def _describe(task: Task, model: str) -> str:
    if isinstance(task.graph, Part):
        nodes, edges = task.graph.total_nodes, task.graph.total_edges
    else:
        nodes, edges = task.graph.num_nodes, task.graph.num_edges
    ranks = f", over {task.comm.size} ranks" if task.comm.size > 1 else ""
    classes = "" if task.target.classes is None else f", {task.target.width} classes"
    weighted = "" if task.weights is None else "weighted "
    return (
        f"{model} on {nodes:,} nodes, {edges:,} {weighted}edges, "
        f"{task.x.shape[1]:,} features{classes}{ranks}\n"
        f"task: {task.kind}{' of log(1 + label)' * task.target.logarithmic} (see --task)"
    )


def _export(predictor: Predictor, data: io.GraphData, target: Path) -> None:
    apply, classes = predictor.on(data), predictor.target.classes

    def outputs(x: Tensor) -> dict[str, Tensor]:
        return {"values": apply(x)} if classes is None else {"scores": apply(x), "classes": classes}

    plan.compile(outputs, torch.zeros(data.graph.num_nodes, predictor.width)).save(target)


def _write(args: argparse.Namespace, given: _Input, trained: _train.Trained) -> None:
    predictor, data = dataclasses.replace(trained.predictor, directed=args.directed), given.data
    if data:
        names = (
            list(map(str, data.names or range(data.graph.num_nodes)))
            if given.positions is not None
            else []
        )
        positions = None if given.positions is None else (names, given.positions)
        predictor = dataclasses.replace(
            predictor,
            columns=args.columns,
            features=data.features,
            class_names=data.classes,
            positions=positions,
        )
    if args.save:
        predictor.save(args.save)
        print(f"model: {args.save}")
    if args.predictions and data:
        predictor.predict(data, given.task.x, args.predictions)
        print(f"predictions: {args.predictions}")
    if args.export and data:
        _export(predictor, data, args.export)
        print(f"plan: {args.export}")
    if args.curve:
        _report.draw(trained, args.curve)
        print(f"curve: {args.curve}")


def _run(args: argparse.Namespace) -> None:
    device, comm = _communicator.init(args.device, args.timeout), _communicator.current()
    with comm.together():
        _check_options(args, comm)
    comm.agree({"whether there is a --checkpoint": bool(args.checkpoint)})
    state = read_state(comm, args.checkpoint) if args.checkpoint else None
    if state:
        _resume_options(args, state["defaults"])
    given = _read(args, resumes_dense=bool(state and "features" in state["defaults"]))
    task, recipe = given.task, choose(given.task, args.model)
    dropout = recipe.dropout if args.dropout is None else args.dropout
    recipe = dataclasses.replace(recipe, epochs=args.epochs or recipe.epochs, dropout=dropout)
    checkpoint = _open_checkpoint(args, given, recipe, state)
    batching = args.fanout and Batching(
        args.fanout, args.batch_size or _BATCH_SIZE, args.cache_rows
    )
    done, speaks = state["epoch"] if state else 0, comm.rank == 0
    if speaks:
        resuming = f"\nresuming from {args.checkpoint}, after epoch {done}" if done else ""
        print(_describe(task, recipe.name) + resuming, flush=True)
    with _progress(done, recipe.epochs, speaks) as advance:
        setup = _train.Setup(device, batching, checkpoint)
        trained = _train.fit(task, recipe, args.seed, advance, setup)
    scores = _report.scores(trained, torch.cat(task.comm.gather(task.y[task.train])))
    _communicator.leave()
    if not speaks:
        return
    measure = "R2" if task.target.classes is None else "accuracy"
    print(
        f"best epoch: {trained.best.number}, validation {measure}: {trained.best.val_accuracy:.3f}"
    )
    try:
        _write(args, given, trained)
    finally:
        print(*scores, sep="\n")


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
