"""Describe a graph's file; or list the devices here, and the kernels that each has."""

import argparse

import torch

import edgewise
from edgewise import _C, _devices, _file_options, _interrupt, io


def configure(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("file", metavar="FILE", nargs="?", help=_file_options.KINDS)
    choice.add_argument(
        "--target", metavar="CARD", help="answer for a card that need not be here, such as sm_61"
    )
    choice.add_argument(
        "--check",
        action="store_true",
        help="also run the conformance cases on each device; a GPU's first run takes minutes",
    )
    _file_options.configure(parser)


def _report(name: str, *, check: bool) -> bool:
    """Whether the device gave no wrong result. One that cannot be opened gives none."""
    try:
        print(f"\n{_C.device_print(name)}", end="", flush=True)
    except RuntimeError as error:
        print(f"\n{name}: not usable: {error}")
        return True
    if not check:
        return True
    try:
        with _interrupt.at_once():
            cases = _C.device_check(name)
    except RuntimeError as error:
        print(f"  check: FAILED: {error}")
        return False
    print(f"  check: {cases} cases agree with the reference")
    return True


def run(args: argparse.Namespace) -> int:
    if args.file is not None:
        print(io.describe(_file_options.read(args.file, args)))
        return 0
    _file_options.refuse(args, "none is given")
    _devices.load_torchs_nvrtc()
    if args.target:
        print(_C.device_print(args.target), end="")
        return 0
    threads = torch.get_num_threads()
    print(f"edgewise {edgewise.__version__}, PyTorch {torch.__version__}, {threads} threads")
    passed = _report("cpu", check=args.check)
    for kind, count, absence in _C.devices():
        if not count:
            print(f"\n{kind}: none: {absence}")
        for index in range(count):
            passed &= _report(f"{kind}:{index}", check=args.check)
    return 0 if passed else 1
