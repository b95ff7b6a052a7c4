"""Includes, calls and imports follow the two tables of layers in docs/architecture.md, and no files
use each other in a circle."""

import ast
import graphlib
import importlib.util
import re
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "python" / "edgewise"


def rows_of_parts(language):
    page = (ROOT / "docs" / "architecture.md").read_text()
    rows = page.partition(f"| {language} | Job |\n")[2].partition("\n\n")[0].splitlines()
    return {
        part: number
        for number, row in enumerate(rows)
        for part in re.findall(r"`(.+?)`", row.split("|")[1])
    }


def includes():
    """Each C file, with the project's files that it includes."""
    for folder in ("include", "src", "python/binding"):
        for file in sorted((ROOT / folder).rglob("*.*")):
            names = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE)
            places = [
                root / name
                for name in names
                for root in (file.parent, ROOT / "src", ROOT / "include")
            ]
            yield (
                str(file.relative_to(ROOT)),
                [str(path.resolve().relative_to(ROOT)) for path in places if path.exists()],
            )


def calls(build):
    """Each C file, with the files that define the symbols which its object needs."""
    defined, needed = {}, {}
    for target in ("edgewise_core", "_C", "kernels_*_f32"):
        for path in build.glob(f"CMakeFiles/{target}.dir/**/*.c.o"):
            source = str(path).partition(".dir/")[2].removesuffix(".o")
            if not (ROOT / source).exists():
                continue
            listing = subprocess.run(
                ["nm", "-gP", path], capture_output=True, text=True, check=True
            )
            for symbol, kind, *_ in map(str.split, listing.stdout.splitlines()):
                if kind == "U":
                    needed.setdefault(source, []).append(symbol)
                else:
                    defined[symbol] = source
    assert defined["ew_invoke"] in needed
    for source, symbols in needed.items():
        yield source, [defined[symbol] for symbol in symbols if symbol in defined]


def module_of(dotted):
    """The innermost module in a name that starts with `edgewise`."""
    names = dotted.split(".")[1:]
    while names:
        path = PACKAGE.joinpath(*names)
        if any(path.with_suffix(suffix).exists() for suffix in ("", ".py", ".pyi")):
            break
        names.pop()
    return ".".join(names) or "__init__"


def imports():
    """Each module, with the package's modules that it imports, in functions too."""
    for file in sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")]):
        package = ".".join(file.relative_to(PACKAGE.parent).parent.parts)
        names = []
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                start = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{start}.{alias.name}" for alias in node.names]
        yield (
            module_of(f"{package}.{file.stem}"),
            [module_of(name) for name in names if name.split(".")[0] == "edgewise"],
        )


def check(language, uses):
    """Returns the parts that are in the table and were not seen."""
    rows, uses = rows_of_parts(language), dict(uses)

    def part_of(name):
        parts = [p for p in rows if fnmatchcase(name, p) or fnmatchcase(name, f"{p}[./]*")]
        assert parts, f"{name} needs a row in docs/architecture.md"
        return max(parts, key=len)

    assert [
        f"{name} uses {other}"
        for name, used in uses.items()
        for other in used
        if part_of(other) != part_of(name) and rows[part_of(other)] >= rows[part_of(name)]
    ] == []
    graphlib.TopologicalSorter({name: set(used) - {name} for name, used in uses.items()}).prepare()
    return set(rows) - set(map(part_of, uses))


@pytest.mark.parametrize(("language", "uses"), [("C", includes), ("Python", imports)])
def test_each_part_uses_only_the_rows_above_it(language, uses):
    assert check(language, uses()) == set()


def test_calls_only_go_down(c_library):
    assert check("C", calls(c_library)) == {"include"}
