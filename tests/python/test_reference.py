"""The reference is generated from docstrings and headers, so these must say everything."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest
import torch

import edgewise as ew

ROOT = Path(__file__).parents[2]
MODULES = (ew, ew.ops, ew.nn, ew.sampling, ew.spatial, ew.io, ew.plan, ew.distributed, ew.compat)


def members(kind):
    for name, member in inspect.getmembers(kind):
        owner = next(base for base in kind.__mro__ if name in vars(base))
        shown = not name.startswith("_") or name == "__call__"
        described = inspect.isroutine(member) or isinstance(member, property)
        if shown and described and owner.__module__.startswith("edgewise") and name != "extra_repr":
            yield name, member


def public():
    for module in MODULES:
        for name in module.__all__:
            if inspect.ismodule(found := getattr(module, name)):
                continue
            yield pytest.param(found, id=f"{module.__name__}.{name}")
            for inner, member in members(found) if inspect.isclass(found) else ():
                yield pytest.param(member, id=f"{module.__name__}.{name}.{inner}")


@pytest.mark.parametrize("thing", list(public()))
def test_a_public_name_describes_each_argument(thing):
    text = thing.__doc__ or ""
    assert text.strip()
    assert not text.startswith(f"{getattr(thing, '__name__', '')}(")  # a dataclass's own
    assert not re.search(r"[Ss]ee DGL|DGL's doc|arguments (are|follow) DGL", text)
    if isinstance(thing, property):
        return
    described = set(re.findall(r"^\s+\**(\w+): \S", text, re.MULTILINE))
    if dataclasses.is_dataclass(thing):
        names = {field.name for field in dataclasses.fields(thing)}
    else:
        names = set(inspect.signature(thing).parameters) - {"self"}
    if thing in (ew.plan.Plan, ew.distributed.Part):  # which only edgewise makes
        names = set()
    if getattr(thing, "__init__", None) is torch.nn.Module.__init__:  # which takes nothing
        names = set()
    assert {name for name in names if not name.startswith("_")} <= described


@pytest.mark.parametrize(
    "header", sorted((ROOT / "include/edgewise").glob("*.h")), ids=lambda path: path.name
)
def test_a_public_c_function_has_a_comment(header):
    text = header.read_text()
    bare = [
        found[2]
        for found in re.finditer(r"^(EW_API|static inline) [^(]*?(ew_\w+)\(", text, re.MULTILINE)
        if not text[: found.start()].endswith("*/\n")
    ]
    assert bare == []
