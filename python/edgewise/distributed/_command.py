"""Split a graph into parts for distributed training, and report the edge cut and the balance."""

import argparse
from pathlib import Path

from edgewise import _file_options, _structural
from edgewise.cli._options import whole_number
from edgewise.distributed._partition import METHODS, METIS_EDGES, partition


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        help="a file that `edgewise train` reads, or a folder with its arrays as .npy files",
    )
    parser.add_argument(
        "--parts", type=whole_number(1), required=True, metavar="N", help="one for each rank"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a new or empty folder"
    )
    parser.add_argument(
        "--method",
        choices=METHODS,
        default="auto",
        help=f"default: metis up to {METIS_EDGES:,} edges, and stream beyond",
    )
    _file_options.configure(parser, training=True)


def run(args: argparse.Namespace) -> None:
    data = args.data
    if Path(data).is_dir():
        _file_options.refuse(args, f"{data} is a folder")
    else:
        data = _file_options.read_for_model(data, args)
        if data.x is None and data.y is not None:
            data = _structural.with_features(data, _structural.positions(data.graph))
        data = _file_options.with_split(data)
        _file_options.report(data)
    report = partition(data, args.parts, args.out, method=args.method)
    columns = {"nodes": report.nodes, "edges": report.edges, "training nodes": report.train_nodes}
    print(f"{args.out}: {args.parts} part{'s' * (args.parts > 1)} by {report.method}")
    print("part", *(f"{name:>15}" for name in columns))
    for index in range(args.parts):
        print(f"{index:4}", *(f"{counts[index]:15,}" for counts in columns.values()))
    edges = sum(report.edges)
    print(f"edge cut: {report.cut_edges:,} of {edges:,} ({report.cut_edges / max(edges, 1):.1%})")
    balances = (
        f"{name} {max(counts) * args.parts / sum(counts):.3f}"
        for name, counts in columns.items()
        if any(counts)
    )
    print("balance (largest part over the mean):", ", ".join(balances))
