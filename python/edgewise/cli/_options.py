"""Types for the commands' arguments."""

import argparse
from collections.abc import Callable


def whole_number(lowest: int, highest: int = 2**63 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be a whole number from {lowest}, got {text!r}")
        if int(text) > highest:
            raise argparse.ArgumentTypeError(f"must be at most {highest}, got {text}")
        return int(text)

    return parse
