"""Stand-ins for `dgl` and `torch_scatter`. Nothing is shadowed until `install()` is called."""

import importlib
import sys
from pathlib import Path

from edgewise.compat import _names

__all__ = ["install"]

# Holds a dgl.py and a torch_scatter.py. An entry of sys.path, unlike an import hook, is handed to
# the processes that multiprocessing spawns, before they import the main script again.
_FOLDER = str(Path(__file__).resolve().with_name("_path"))


def install() -> None:
    """From now on, `import dgl` and `import torch_scatter` give edgewise's, in workers too."""
    for name in ("dgl", "torch_scatter"):
        module = sys.modules.get(name)
        if module is not None and module.__name__ != f"{__name__}.{name}":
            raise ImportError(
                f"another {name} is already imported: call edgewise.compat.install() before "
                "anything imports it, or start the program with `edgewise run`"
            )
    sys.path[:] = [_FOLDER, *(entry for entry in sys.path if entry != _FOLDER)]
    importlib.invalidate_caches()
    _names.supply_torchscript()
