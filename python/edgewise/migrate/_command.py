"""Turn a registry-style Ascend C operator into a direct-launch project, or check a migration.

Only glue changes. Nothing in SRC is run or written to, and no file is written over.
"""

import argparse
import sys
from pathlib import Path

from edgewise.migrate import _sdk


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (SRC --out DIR | --check SRC DIR) [options]"
    parser.add_argument("source", type=Path, metavar="SRC", help="a folder with op_host, op_kernel")
    parser.add_argument("checked", type=Path, nargs="?", metavar="DIR", help="what --check reads")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--out", type=Path, metavar="DIR", help="where to write the project")
    action.add_argument("--check", action="store_true", help="compare DIR with SRC")
    parser.add_argument("--op", metavar="NAME", help="which operator, if SRC has several")
    parser.add_argument(
        "--soc",
        choices=list(_sdk.CHIPS),
        metavar="CHIP",
        help=f"default: the first of {', '.join(_sdk.CHIPS)} that the operator supports",
    )
    parser.add_argument(
        "--opbase",
        type=Path,
        metavar="DIR",
        help="the source of CANN's opbase, for operators built on its templates (atvoss)",
    )


def run(args: argparse.Namespace) -> int:
    if args.check != (args.checked is not None):
        raise ValueError("give SRC --out DIR, or --check SRC DIR")
    try:
        return _check(args) if args.check else _migrate(args)
    except RecursionError:
        raise ValueError(f"{args.source}: the code is nested too deeply to follow") from None


def _migrate(args: argparse.Namespace) -> int:
    # Imported here, so that --help works without the parser installed.
    from edgewise.migrate import _operator, _project

    _project.check_destination(args.source, args.out)
    operator = _operator.find(args.source, args.op, args.soc, args.opbase)
    _project.write(_project.project(operator), args.out)
    definition, count = operator.definition, len(operator.kernel.entries)
    entries = "1 entry" if count == 1 else f"{count} entries"
    print(f"{definition.name} for {definition.soc}: {entries} in {args.out / _project.FOLDER}")
    print(f"The changes, and what is left to do: {args.out / _project.REPORT}")
    return 0


def _check(args: argparse.Namespace) -> int:
    from edgewise.migrate import _check, _operator

    operator = _operator.find(args.source, args.op, args.soc, args.opbase)
    try:
        passed = _check.check(operator, args.checked)
    except _check.Difference as difference:
        print(difference, file=sys.stderr)
        return 1
    print(f"{operator.definition.name} for {operator.definition.soc} agrees: {passed}")
    return 0
