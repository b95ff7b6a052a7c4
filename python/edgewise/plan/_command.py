"""Print a saved plan's streams, tasks, events and memory."""

import argparse
from pathlib import Path

from edgewise import _storage
from edgewise.plan._operator import allocate, load_operators
from edgewise.plan._plan import load


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument(
        "--trace",
        nargs="?",
        const="",
        metavar="JSON",
        help="also run it, on zeros, and write a timeline for Perfetto; default: FILE.trace.json",
    )
    parser.add_argument(
        "--operators",
        action="append",
        default=[],
        metavar="LIBRARY",
        help="a library of custom operators that it uses",
    )


def run(args: argparse.Namespace) -> None:
    for library in args.operators:
        load_operators(library)
    plan = load(args.file)
    print(plan)
    if args.trace is None:
        return
    target = Path(args.trace or f"{args.file}.trace.json")
    if target.exists() and target.samefile(args.file):
        raise ValueError(f"--trace must name another file than the plan, got {target}")
    zeros = [allocate(spec).zero_() for _, spec in plan._inputs]
    plan(*zeros)  # a first run's time goes into page faults
    with _storage.replacing(target) as file:
        file.write(plan.trace(*zeros).encode())
    print(f"\ntimeline: {target}")
