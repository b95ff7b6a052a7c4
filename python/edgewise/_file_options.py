"""The options that say how to read a graph, for every command that reads one."""

import argparse
import dataclasses
import sys
import warnings
from pathlib import Path
from typing import Any

import torch

from edgewise import io
from edgewise.io._data import MASKS, labelled
from edgewise.io._read import both_ways

KINDS = "an edge list, a matrix, a NumPy file, GraphML, GML or GEXF"
_OPTIONS = (
    *("nodes", "label", "id", "features", "drop", "columns", "undirected", "split"),
    *("separator", "decimal", "encoding"),
)


def _listed(text: str) -> list[str]:
    return text.split(",")


def configure(parser: argparse.ArgumentParser, *, training: bool = False) -> None:
    add = parser.add_argument_group(
        "reading the graph (a column is a name, or a position from 1)"
    ).add_argument
    add("--nodes", metavar="FILE", help="a table of the nodes' features and labels")
    add("--label", metavar="COLUMN", help="that table's column of labels")
    add("--id", metavar="COLUMN", help="its column of the nodes' names")
    add(
        "--features",
        type=lambda text: text if text == "numeric" else _listed(text),
        metavar="COLUMN,...",
        help="its columns to use, or 'numeric' for all those of numbers",
    )
    add("--drop", type=_listed, metavar="COLUMN,...", help="its columns to leave out")
    add(
        "--columns",
        type=_listed,
        metavar="SOURCE,TARGET[,WEIGHT]",
        help="an edge list's columns, where they are not plain to see",
    )
    add(
        "--undirected",
        action="store_true",
        help="add each edge's reverse where it is missing" + "; the default" * training,
    )
    if training:
        add("--directed", action="store_true", help="pass messages only from source to target")
        add("--unweighted", action="store_true", help="make no use of the edges' weights")
    add("--split", type=int, default=0, metavar="N", help="which of an .npz's splits; default: 0")
    add(
        "--separator",
        type=lambda text: "\t" if text in ("tab", r"\t") else text,
        metavar="MARK",
        help="one of , ; | tab and ' '",
    )
    add("--decimal", choices=".,", metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", metavar="NAME", help="of text that is not Unicode, such as cp1252")


def _given(args: argparse.Namespace) -> dict[str, Any]:
    return {key: getattr(args, key) for key in _OPTIONS if getattr(args, key)}


def refuse(args: argparse.Namespace, reason: str) -> None:
    for key in _given(args):
        raise ValueError(f"--{key} is for reading a file, and {reason}")


def read(path: str | Path, args: argparse.Namespace, **more: Any) -> io.GraphData:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=__name__)  # the notes say the same
        return io.read_graph(path, **_given(args) | more)


def read_for_model(path: str | Path, args: argparse.Namespace, **more: Any) -> io.GraphData:
    if args.directed and args.undirected:
        raise ValueError("give --directed or --undirected, and not both")
    data = read(path, args, **more)
    if data.graph.is_bipartite:
        raise ValueError(f"{path}: a model needs a square matrix, got {data.graph}")
    data = dataclasses.replace(data, edge_weight=None) if args.unweighted else data
    return data if args.directed or args.undirected else both_ways(data)


def with_split(data: io.GraphData) -> io.GraphData:
    """Deals labelled nodes out if the files do not: always alike, so that runs can be compared."""
    if data.y is None or any(getattr(data, name) is not None for name in MASKS):
        return data
    known = torch.from_numpy(labelled(data.y.numpy())).nonzero().flatten()
    order = known[torch.randperm(len(known), generator=torch.Generator().manual_seed(0))]
    fifth = max(len(order) // 5, 1)
    parts = order[2 * fifth :], order[:fifth], order[fifth : 2 * fifth]
    train, val, test = (torch.bincount(part, minlength=len(data.y)) > 0 for part in parts)
    note = "no split is given, so the labelled nodes are dealt 60:20:20 to train, val and test"
    return dataclasses.replace(
        data, train_mask=train, val_mask=val, test_mask=test, notes=(*data.notes, note)
    )


def report(data: io.GraphData) -> None:
    print("read as", "\n        ".join(data.notes), file=sys.stderr)
