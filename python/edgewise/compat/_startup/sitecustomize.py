"""For `edgewise run --accelerate`: each model is accelerated when it is first called.

Python imports this at its start. PyTorch is left for the program to import, for that may set
variables first.
"""

import importlib.machinery
import importlib.util
import os
import sys
import weakref
from pathlib import Path
from typing import Any


def _watch_modules(torch: Any) -> None:
    plain_call, seen = torch.nn.Module.__call__, weakref.WeakSet[Any]()

    def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or module in seen:
            return plain_call(module, *args, **kwargs)
        from edgewise import _accelerate, fusion_report

        seen.update(module.modules())
        if any(map(_accelerate.may_gather, module.modules())):
            _accelerate.accelerate(module)
        if "EDGEWISE_REPORT" not in os.environ:
            return plain_call(module, *args, **kwargs)
        with fusion_report() as report:
            out = plain_call(module, *args, **kwargs)
        if report.events:
            print(report, file=sys.stderr)
        elif next(module.parameters(), None) is not None:
            print(f"{type(module).__name__}: there was no message left to fuse", file=sys.stderr)
        return out

    torch.nn.Module.__call__ = call


class _AfterTorch:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name) if name == "torch" else None
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_watch(module: Any) -> None:
                load(module)
                _watch_modules(module)

            spec.loader.exec_module = load_and_watch
        return spec


def _run_the_hidden_one() -> None:
    others = [entry for entry in sys.path if entry != str(Path(__file__).parent)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterTorch())
    _run_the_hidden_one()
