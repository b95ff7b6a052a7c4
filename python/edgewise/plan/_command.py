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
        "--overwrite", action="store_true", help="replace that file though it is no timeline"
    )
    parser.add_argument(
        "--operators",
        action="append",
        default=[],
        metavar="LIBRARY",
        help="a library of custom operators that it uses",
    )


def _is_trace(path: Path) -> bool:
    return _storage.head(path).startswith(
        b'{"traceEvents":[\n{"ph":"M","pid":1,"name":"process_name"'
    )


def run(args: argparse.Namespace) -> None:
    for library in args.operators:
        load_operators(library)
    plan, target = load(args.file), Path(args.trace or f"{args.file}.trace.json")
    if args.trace is not None:
        if target.exists() and target.samefile(args.file):
            raise ValueError(f"--trace must name another file than the plan, got {target}")
        _storage.check_output("--trace", target, _is_trace, args.overwrite)
    print(plan)
    if args.trace is None:
        return
    zeros = [allocate(spec).zero_() for _, spec in plan._inputs]
    plan(*zeros)  # a first run's time goes into page faults
    with _storage.replacing(target) as file:
        file.write(plan.trace(*zeros).encode())
    print(f"\ntimeline: {target}")
