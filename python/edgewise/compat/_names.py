"""A stand-in package's names: its modules under the original's paths, and what it lacks."""

import dis
import importlib
import importlib.util
import sys
from collections.abc import Container, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

_PREFIX = "edgewise.compat."
# Holds a module for each stand-in. An entry of sys.path, unlike an import hook, is handed to the
# processes that multiprocessing spawns, before they import the main script again.
FOLDER = str(Path(__file__).resolve().with_name("_path"))
# These stand in only where the original does not import.
OPTIONAL = ("pyg_lib", "torch_cluster", "torch_sparse")


def _lack(what: str) -> str:
    package = what.removeprefix("the module ").partition(".")[0]
    page = {"torch_scatter": "torch-scatter"}.get(
        package, "pyg-extensions" if package in OPTIONAL else "compat"
    )
    return f"{what} is not provided by edgewise's stand-in; docs/{page}.md lists what is"


def not_covered(what: str) -> NotImplementedError:
    return NotImplementedError(_lack(what))


def no_attribute(what: str) -> AttributeError:
    return AttributeError(_lack(what))


class _Placeholder(type):
    """A class, so that a client may import it, subclass it or annotate with it, but not use it."""

    _stands_for: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise not_covered(cls._stands_for)

    def __getattr__(cls, name: str) -> NoReturn:
        raise no_attribute(f"{cls._stands_for}.{name}")


def declare_lacking(module: ModuleType, names: Container[str] | None) -> None:
    """Those `names` (for None, all public ones) can be imported, and fail when they are called."""

    def find(name: str) -> Any:
        full_name = f"{module.__name__.removeprefix(_PREFIX)}.{name}"
        if name.startswith("_") if names is None else name not in names:
            caller = sys._getframe(1)
            # `from module import name` would put a bare message in place of an AttributeError's.
            if dis.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM":
                raise ImportError(_lack(full_name))
            raise no_attribute(full_name)
        return _Placeholder(name, (), {"_stands_for": full_name})

    vars(module)["__getattr__"] = find


def lacking_module(parent: ModuleType, name: str) -> None:
    module = ModuleType(f"{parent.__name__}.{name}")
    module.__path__ = []
    declare_lacking(module, None)
    setattr(parent, name, module)


def _walk(module: ModuleType, path: str, again: bool) -> Iterator[tuple[str, ModuleType]]:
    """Every module of ours that public attributes lead to.

    A module may be its own child, as `nn.pytorch` is, and is then entered `again` just once.
    """
    for name, child in (vars(module) | vars(module).get("_SHADOWED_MODULES", {})).items():
        if isinstance(child, ModuleType) and child.__name__.startswith(_PREFIX) and name[0] != "_":
            yield f"{path}.{name}", child
            if child is not module or again:
                yield from _walk(child, f"{path}.{name}", again and child is not module)


class _Refusal:
    """An import hook for the submodules that are left, which would get a bare "No module named"."""

    def __init__(self, package: str) -> None:
        self.prefix = package + "."

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name.startswith(self.prefix):
            raise ModuleNotFoundError(_lack(f"the module {name}"), name=name)


def _uncompiled(obj: Any, *args: Any, **kwargs: Any) -> Any:
    return obj


def supply_torchscript() -> None:
    """PyG, e3nn and RFdiffusion call `torch.jit.script` on import, and newer PyTorch has none."""
    import torch

    vars(torch.jit).setdefault("script", _uncompiled)


def publish(package: ModuleType) -> None:
    """The same module objects, so that a class or a pickle is the same under either name."""
    name = package.__name__.removeprefix(_PREFIX)
    sys.modules.update([(name, package), *_walk(package, name, again=True)])
    sys.meta_path.insert(0, _Refusal(name))
    supply_torchscript()
    vars(package).get("_on_publishing", lambda: None)()


def _taken_out(package: str) -> dict[str, ModuleType]:
    return {
        name: sys.modules.pop(name)
        for name in list(sys.modules)
        if name.partition(".")[0] == package
    }


def _imports_original(name: str) -> bool:
    """It gets the original torch_scatter too, which torch_sparse compiles into its own classes."""
    hidden, path = _taken_out("torch_scatter"), list(sys.path)
    refusals = [finder for finder in sys.meta_path if isinstance(finder, _Refusal)]
    sys.path[:] = [entry for entry in path if entry != FOLDER]
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder not in refusals]
    _taken_out(name)
    try:
        # A folder of that name beside the script would import as an empty package.
        spec = importlib.util.find_spec(name)
        return bool(spec and spec.origin and importlib.import_module(name))
    except Exception:  # a build for another PyTorch fails in many ways
        _taken_out(name)
        return False
    finally:
        _taken_out("torch_scatter")
        sys.modules.update(hidden)
        sys.path[:], sys.meta_path[:0] = path, refusals


def supply(name: str) -> None:
    supply_torchscript()
    if not _imports_original(name):
        publish(importlib.import_module(_PREFIX + name))
