"""What is promised for good: the C symbols, the Python names and arguments, and the commands.

A line may be added to data/surface.txt, or get more optional arguments. None may be taken away once
it has been released. `python test_surface.py LIBRARY` prints the list.
"""

import argparse
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import edgewise as ew
from edgewise import cli

LIST = Path(__file__).parent / "data" / "surface.txt"


def c_symbols(library):
    listing = subprocess.run(
        ["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True
    )
    return sorted(f"C {line.split()[-1]}" for line in listing.stdout.splitlines())


def described(name, thing):
    if not callable(thing):
        return name
    parameters = [
        p.replace(
            annotation=p.empty,
            default=p.default
            if isinstance(p.default, int | float | str | tuple | None) or p.default is p.empty
            else ...,
        )
        for p in inspect.signature(thing).parameters.values()
    ]
    return f"{name}{inspect.Signature(parameters)}"


def python_names(prefix, module):
    for name in sorted({*module.__all__, *getattr(module, "_ON_FIRST_USE", ())}):
        thing, path = getattr(module, name), f"{prefix}.{name}"
        if inspect.ismodule(thing):
            yield from python_names(path, thing)
            continue
        yield described(path, thing)
        for owner in getattr(thing, "__mro__", ()):
            members = vars(owner) if owner.__module__.startswith("edgewise") else {}
            for member in sorted(members):
                if member[0] != "_":
                    yield described(f"{path}.{member}", getattr(thing, member))


def commands():
    for name, (module, _) in sorted(cli._COMMANDS.items()):
        importlib.import_module(module).configure(parser := argparse.ArgumentParser(add_help=False))
        for action in parser._actions:
            spelling = " ".join(action.option_strings) or action.metavar or action.dest
            yield f"edgewise {name} {spelling}"


def surface(library):
    return list(dict.fromkeys([*c_symbols(library), *python_names("ew", ew), *commands()]))


def test_the_surface_is_the_listed_one(c_library):
    assert surface(c_library / "libedgewise.so") == LIST.read_text().splitlines()


if __name__ == "__main__":
    print("\n".join(surface(sys.argv[1])))
