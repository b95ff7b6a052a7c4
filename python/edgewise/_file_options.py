"""The options that say how to read a graph, for every command that reads one."""

import argparse
import dataclasses
import sys
import warnings
from pathlib import Path
from typing import Any

import torch

from edgewise import io
from edgewise.io._data import MASKS

KINDS = "an edge list, a Matrix Market file or an .npz"
_OPTIONS = ("nodes", "label", "columns", "undirected", "split")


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


def _given(args: argparse.Namespace) -> dict[str, Any]:
    return {key: getattr(args, key) for key in _OPTIONS if getattr(args, key)}


def refuse(args: argparse.Namespace, reason: str) -> None:
    for key in _given(args):
        raise ValueError(f"--{key} is for reading a file, and {reason}")


def read(path: str | Path, args: argparse.Namespace) -> io.GraphData:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=__name__)  # the notes say the same
        return io.read_graph(path, **_given(args))


def with_split(data: io.GraphData) -> io.GraphData:
    """Deals labelled nodes out if the files do not: always alike, so that runs can be compared."""
    if data.y is None or any(getattr(data, name) is not None for name in MASKS):
        return data
    labelled = (data.y >= 0).nonzero().flatten()
    order = labelled[torch.randperm(len(labelled), generator=torch.Generator().manual_seed(0))]
    fifth = max(len(order) // 5, 1)
    parts = order[2 * fifth :], order[:fifth], order[fifth : 2 * fifth]
    train, val, test = (torch.bincount(part, minlength=len(data.y)) > 0 for part in parts)
    note = "no split is given, so the labelled nodes are dealt 60:20:20 to train, val and test"
    return dataclasses.replace(
        data, train_mask=train, val_mask=val, test_mask=test, notes=(*data.notes, note)
    )


def read_for_training(path: str | Path, args: argparse.Namespace) -> io.GraphData:
    data = read(path, args)
    if data.graph.is_bipartite:
        raise ValueError(f"{path}: training needs a square matrix, got {data.graph}")
    if data.x is None or data.y is None:
        lack = "features" if data.x is None else "labels"
        hint = "" if args.nodes else " (--nodes gives a table of them)"
        raise ValueError(
            f"{args.nodes or path}: training needs {lack}{hint}, and found none in: "
            + "; ".join(data.notes)
        )
    return with_split(data)


def report(data: io.GraphData) -> None:
    """How the files were understood, for a command that makes no use of weights."""
    unused = [] if data.edge_weight is None else ["the weights are not used"]
    print("read as", "\n        ".join([*data.notes, *unused]), file=sys.stderr)
