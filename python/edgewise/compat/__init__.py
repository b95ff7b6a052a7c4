"""Stand-ins for DGL and for PyG's extensions. Nothing is shadowed until `install()` is called."""

import importlib
import sys
import warnings

from edgewise.compat import _names

__all__ = ["install"]

_FOLDER = _names.FOLDER


def install() -> None:
    """Makes `import dgl` and `import torch_scatter` give edgewise's stand-ins from now on.

    A stand-in is a package with the original's names, which runs on edgewise. There are also
    stand-ins for `pyg_lib`, `torch_cluster` and `torch_sparse`. Each of those three is used only
    where the original does not import. All this holds in worker processes too.

    Call this before you import PyG, for PyG looks for those packages when it is imported. A later
    call warns if PyG has missed them.

    Where PyTorch has no `torch.jit.script`, this also supplies one that returns its argument
    unchanged. PyG needs it in order to import.

    Raises:
        ImportError: If another `dgl` or `torch_scatter` is already imported.

    Examples:
        >>> ew.compat.install()
        >>> import dgl
        >>> dgl.graph(([0, 1], [1, 2])).num_nodes()
        3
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
