"""The options that say how to read a graph, for every command that reads one."""

import argparse
import dataclasses
import os
import sys
import warnings
from pathlib import Path

import torch

from edgewise import io
from edgewise.io._data import MASKS

KINDS = "an edge list, a Matrix Market file or an .npz"


def configure(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading the graph (a column is a name, or a position from 1)"
    )
    group.add_argument("--nodes", metavar="FILE", help="a table of the nodes' features and labels")
    group.add_argument("--label", metavar="COLUMN", help="that table's column of labels")
    group.add_argument(
        "--columns",
        type=lambda text: text.split(","),
        metavar="SOURCE,TARGET[,WEIGHT]",
        help="an edge list's columns, where they are not plain to see",
    )
    group.add_argument(
        "--undirected", action="store_true", help="add each edge's reverse where it is missing"
    )
    group.add_argument(
        "--split", type=int, default=0, metavar="N", help="which of an .npz's splits; default: 0"
    )


def read(path: str | Path, args: argparse.Namespace) -> io.GraphData:
    options = {
        key: getattr(args, key) for key in ("nodes", "label", "columns", "undirected", "split")
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=__name__)  # the notes say the same
        return io.read_graph(path, **options)


def _with_random_split(data: io.GraphData, y: torch.Tensor) -> io.GraphData:
    """The same for every seed, so that runs and models can be compared."""
    labelled = (y >= 0).nonzero().flatten()
    if len(labelled) < 3:
        raise ValueError(f"training needs at least 3 nodes with a label, got {len(labelled)}")
    order = labelled[torch.randperm(len(labelled), generator=torch.Generator().manual_seed(0))]
    fifth = max(len(order) // 5, 1)
    parts = order[2 * fifth :], order[:fifth], order[fifth : 2 * fifth]
    train, val, test = (torch.bincount(part, minlength=len(y)) > 0 for part in parts)
    note = "no split is given, so the labelled nodes are dealt 60:20:20 to train, val and test"
    return dataclasses.replace(
        data, train_mask=train, val_mask=val, test_mask=test, notes=(*data.notes, note)
    )


def read_for_training(path: str | Path, args: argparse.Namespace) -> io.GraphData:
    """Says on standard error how the files were understood, and makes a split if they have none."""
    data = read(path, args)
    if data.graph.is_bipartite:
        raise ValueError(f"{path}: training needs a square matrix, got {data.graph}")
    if data.x is None or data.y is None:
        lack = "features" if data.x is None else "labels"
        hint = "; ".join(data.notes[2:]) if args.nodes else "give a node table with --nodes"
        raise ValueError(f"{args.nodes or path}: training needs {lack}, and has none: {hint}")
    if all(getattr(data, name) is None for name in MASKS):
        data = _with_random_split(data, data.y)
    unweighted = [] if data.edge_weight is None else ["training does not use the weights"]
    print("read as:", "\n  ".join([*data.notes, *unweighted]), file=sys.stderr)
    return data


def check_output(option: str, target: Path, *others: str | Path | None) -> None:
    """Before training, whose result would otherwise be lost."""
    if target.is_dir() or not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise OSError(f"{option} must name a file in a folder that can be written, got {target}")
    for other in map(Path, filter(None, others)):
        both_exist = target.exists() and other.exists()
        if target.samefile(other) if both_exist else target.resolve() == other.resolve():
            raise ValueError(f"{option} must name another file than the data, got {target}")
