"""The repository around an operator, and where its includes lead."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cached_property
from pathlib import Path

from edgewise.migrate import _sdk
from edgewise.migrate._source import SUFFIXES, UNITS, Directive, Refusal, Source, read

_NOT_PRODUCT = {"tests", "test", "build", "build_out", "third_party", "docs", "op_api", "framework"}
_INCLUDE_ROOTS = (".", "inc", "include", "common", "common/inc", "common/include", "utils/inc")
_MAX_LEVELS = 4  # between an operator and the top of a tree that is not under git


def walk(
    folder: Path, skipped: Container[str] = _NOT_PRODUCT, suffixes: Container[str] = SUFFIXES
) -> Iterator[Path]:
    """The C++ files under a folder, in a fixed order, without tests and build output."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(f for f in folders if f not in skipped and f[0] != ".")
        for name in sorted(files):
            if name[name.rfind(".") :] in suffixes:
                yield Path(parent, name)


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _shared(left: Path, right: Path) -> int:
    return len(Path(os.path.commonpath([left, right])).parts)


class Repository:
    """Indexes of a whole tree, each built only if an operator needs it."""

    def __init__(self, root: Path, opbase: Path | None = None) -> None:
        self.root = root
        self.opbase = Repository(opbase.resolve()) if opbase else None
        if opbase and not (opbase / "src" / "op_common").is_dir():
            raise ValueError(f"{opbase} is not the source of opbase: it has no src/op_common")

    @classmethod
    def around(cls, folder: Path, opbase: Path | None) -> "Repository":
        above = [folder, *folder.parents]
        checkouts = [path for path in above if (path / ".git").exists()]
        projects = [path for path in above[: _MAX_LEVELS + 1] if (path / "CMakeLists.txt").exists()]
        root = checkouts[0] if checkouts else projects[-1] if projects else folder
        # An operator that is itself under `tests` or `third_party` belongs to the tree there.
        inside = [path for path in above if path.parent.name in _NOT_PRODUCT]
        return cls(inside[0] if inside and inside[0].is_relative_to(root) else root, opbase)

    @cached_property
    def by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in walk(self.root):
            index[path.name].append(path)
        return dict(index)

    @cached_property
    def _host_units(self) -> dict[str, list[Path]]:
        """Host sources, by the headers that they include and the operators that they register."""
        index = defaultdict(list)
        pattern = rb'#\s*include\s*["<](?:[^">\n]*/)?([\w.]+)|\bIMPL_OP\w*\s*\(\s*(\w+)'
        for path in sorted(path for paths in self.by_name.values() for path in paths):
            inner = path.relative_to(self.root).parts
            if path.suffix in UNITS and "op_kernel" not in inner and path.is_file():
                for header, operator in set(re.findall(pattern, path.read_bytes())):
                    index[(header or operator).decode()].append(path)
        return dict(index)

    def host_units(self, header_or_operator: str) -> list[Path]:
        return self._host_units.get(header_or_operator, [])


class Tree:
    """One operator's folder, built for one chip."""

    def __init__(self, folder: Path, repository: Repository, chip: _sdk.Chip | None = None) -> None:
        self.folder, self.repository, self.chip = folder, repository, chip
        self._found: dict[tuple[Path, str], Path | None] = {}

    def owns(self, path: Path) -> bool:
        return path.is_relative_to(self.folder)

    def home(self, path: Path) -> Repository:
        opbase = self.repository.opbase
        in_opbase = opbase and path.is_relative_to(opbase.root) and not self.owns(path)
        return opbase if opbase and in_opbase else self.repository

    def for_other_chip(self, path: Path) -> bool:
        folders = [part for part in path.parts if _sdk.ARCH_FOLDER.fullmatch(part)]
        return bool(folders and self.chip and folders[-1] not in self.chip.folders)

    def destination(self, path: Path) -> str:
        """Where a file goes in `ascendc_op`."""
        if self.owns(path):
            return path.relative_to(self.folder).as_posix()
        top = self.home(path).root
        if top != self.repository.root:
            return "opbase/" + path.relative_to(top).as_posix()
        top = top if path.is_relative_to(top) else Path(os.path.commonpath([path, self.folder]))
        return "deps/" + path.relative_to(top).as_posix()

    def resolve(self, include: Directive) -> Source | None:
        """The project's file that an include names, or None for the SDK's and the system's."""
        if path := self.find(include):
            return read(path)
        if _sdk.SDK_HEADER.fullmatch(include.header) or include.arguments[0].text == "<":
            return None
        raise Refusal(include.place, "an included file is not in the tree", include.header)

    def find(self, include: Directive) -> Path | None:
        key = include.place.path.parent, include.header
        if key not in self._found:
            self._found[key] = self._search(include)
        return self._found[key]

    def _search(self, include: Directive) -> Path | None:
        header, here = include.header.replace("\\", "/"), include.place.path.parent
        quoted = include.arguments[0].text != "<"
        kernel = self.folder / "op_kernel"
        side = kernel if "op_kernel" in here.parts else self.folder / "op_host"
        in_opbase = self.home(here) is not self.repository
        roots = [here, side] if quoted else []
        if in_opbase:  # its other headers stay the SDK's, with their code in the SDK's library
            roots = [] if _sdk.SDK_HEADER.fullmatch(header) else [here]
        if not header.startswith("../") and not in_opbase:
            for folder in (self.folder, *self.folder.parents):
                if folder.is_relative_to(self.repository.root):
                    roots += [folder / root for root in _INCLUDE_ROOTS]
        if (opbase := self.repository.opbase) and _sdk.TEMPLATE_HEADER.fullmatch(header):
            roots += [opbase.root / root for root in _sdk.TEMPLATE_ROOTS]
        for root in roots:
            if (path := _normal(root / header)).is_file():
                return path
        if _sdk.SDK_HEADER.fullmatch(header) or not quoted or in_opbase:
            return None
        return self._by_ending(include, header)

    def _by_ending(self, include: Directive, header: str) -> Path | None:
        """Finds a header by the end of its path.

        A registry build installs each `<name>/op_kernel` as `<name>`, side by side, and kernels
        include one another by those paths, which do not exist in the repository.
        """
        ending = tuple(part for part in _normal(Path(header)).parts if part != "..")
        if not ending:
            return None
        sibling = self.folder.parent.joinpath(ending[0], "op_kernel", *ending[1:])
        if header.startswith("../") and sibling.is_file():
            return sibling
        here = include.place.path
        ranked = defaultdict(list)
        for path in self.repository.by_name.get(ending[-1], []):
            installed = tuple(part for part in path.parts if part != "op_kernel")
            if ending in (path.parts[-len(ending) :], installed[-len(ending) :]):
                same_side = ("op_kernel" in path.parts) == ("op_kernel" in here.parts)
                near = max(_shared(path, here), _shared(path, self.folder))
                ranked[not self.for_other_chip(path), same_side, near].append(path)
        best = ranked[max(ranked)] if ranked else []
        if len({path.read_bytes() for path in best}) > 1:
            choices = ", ".join(str(path.relative_to(self.repository.root)) for path in best[:3])
            raise Refusal(include.place, "an include could mean several files", choices)
        return best[0] if best else None
