"""Stand-ins for DGL and for PyG's extensions. Nothing is shadowed until `install()` is called."""

import importlib
import sys
import warnings

from edgewise.compat import _names

__all__ = ["install"]

_FOLDER = _names.FOLDER


def install() -> None:
    """From now on, `import dgl` and `import torch_scatter` give edgewise's, in workers too.

    So do `pyg_lib`, `torch_cluster` and `torch_sparse`, each where the original does not import.
    PyG looks for those when it is imported, so call this before that.
    """
    for name in ("dgl", "torch_scatter"):
        module = sys.modules.get(name)
        if module is not None and module.__name__ != f"{__name__}.{name}":
            raise ImportError(
                f"another {name} is already imported: call edgewise.compat.install() before "
                "anything imports it, or start the program with `edgewise run`"
            )
    pyg = sys.modules.get("torch_geometric.typing")
    if pyg and not (pyg.WITH_PYG_LIB and pyg.WITH_TORCH_SPARSE):
        warnings.warn(
            "PyG is already imported, and will not look for its extensions again: call "
            "edgewise.compat.install() before that, or start the program with `edgewise run`",
            stacklevel=2,
        )
    sys.path[:] = [_FOLDER, *(entry for entry in sys.path if entry != _FOLDER)]
    importlib.invalidate_caches()
    _names.supply_torchscript()
