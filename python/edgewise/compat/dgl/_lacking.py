"""DGL's names that are not provided. A client may import one, but gets an error if it calls it."""

import functools
import sys
from importlib import resources
from types import ModuleType

from edgewise.compat import _names


def listed(dgl: ModuleType) -> dict[ModuleType, list[str]]:
    """lacking.txt has a paragraph for each module: its path, its names, and `name/` for modules."""
    paragraphs = resources.files(dgl).joinpath("lacking.txt").read_text().split("\n\n")
    return {
        functools.reduce(getattr, path.rstrip(":").split(".")[1:], dgl): names
        for path, *names in map(str.split, paragraphs)
    }


def declare(dgl: ModuleType) -> None:
    lacking = listed(dgl)
    for path, module in list(sys.modules.items()):
        if f"{path}.".startswith(f"{dgl.__name__}."):
            names = lacking.get(module, [])
            _names.declare_lacking(module, frozenset(names))
            for child in (name[:-1] for name in names if name.endswith("/")):
                _names.lacking_module(module, child)
