"""Run a Python script or module with edgewise's stand-ins for DGL and for PyG's extensions.

Everything after the script, or after -m MODULE, goes to the program.
"""

import argparse
import os
import sys
from pathlib import Path

from edgewise.compat import _FOLDER


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--accelerate [--report]] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.add_argument(
        "--accelerate",
        action="store_true",
        help="fuse the messages of its models, as ew.accelerate does",
    )
    parser.add_argument(
        "--report", action="store_true", help="say what was fused in each model's first call"
    )
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="a module to run, and its arguments"
    )
    parser.add_argument(
        "script", metavar="SCRIPT", nargs=argparse.REMAINDER, help="a script, and its arguments"
    )


def run(args: argparse.Namespace) -> None:
    # argparse ends an option's remainder at "--", and gives the rest to the positional.
    words = [*(args.module or ()), *args.script]
    if not words:
        raise ValueError("give a script to run, or -m and a module")
    if args.report and not args.accelerate:
        raise ValueError("--report needs --accelerate")
    startup = args.accelerate and str(Path(_FOLDER).with_name("_startup"))
    path = os.pathsep.join(filter(None, [_FOLDER, startup, os.environ.get("PYTHONPATH")]))
    variables = {"PYTHONPATH": path} | ({"EDGEWISE_REPORT": "1"} if args.report else {})
    option = [] if args.module is None else ["-m"]
    # Python itself runs the program, so that its arguments, tracebacks, signals and exit status are
    # as ever. The variable also reaches the interpreters that torchrun and the like start.
    os.execve(sys.executable, [sys.executable, *option, *words], os.environ | variables)
