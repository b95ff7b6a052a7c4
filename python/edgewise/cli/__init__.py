"""The `edgewise` command.

Each subcommand is a module, imported only when chosen. Its docstring is its description,
`configure(parser)` adds its arguments, and `run(args)` returns its exit status or None.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence

import edgewise
from edgewise import _interrupt

_COMMANDS = {
    "migrate": ("edgewise.migrate._command", "convert an Ascend C operator to direct launch"),
    "train": ("edgewise._train._command", "train a model of the nodes' labels"),
    "predict": ("edgewise._train._predict", "apply a trained model to a graph"),
    "run": ("edgewise.compat._command", "run a PyG, DGL or torch_scatter program on edgewise"),
    "partition": ("edgewise.distributed._command", "split a graph for distributed training"),
    "info": ("edgewise.cli._info", "describe a graph's file, or list and check the devices"),
    "plan": ("edgewise.plan._command", "print or trace a saved plan"),
}


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="edgewise", description=edgewise.__doc__, allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"edgewise {edgewise.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module_name, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(module_name)
            command.description = module.__doc__
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with _interrupt.command():
            args = _parser(next(iter(words), None)).parse_args(words)
            status: int | None = args.run(args)
        return status or 0
    except KeyboardInterrupt:
        print("\nedgewise: interrupted", file=sys.stderr)
        return 130
    except (OSError, ValueError, MemoryError, ImportError, RuntimeError) as error:
        print(f"edgewise: error: {str(error) or type(error).__name__}", file=sys.stderr)
        return 1
