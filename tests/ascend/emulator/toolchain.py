"""Builds Ascend C for the emulator with the system's C++ compiler."""

import itertools
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).parent
COMPILER = os.environ.get("CXX", "c++")

_LAUNCH = re.compile(r"(\w+)\s*<<<(.*?)>>>", re.DOTALL)
_STANDARD = "algorithm cstring functional iostream map memory set sstream string unordered_map"
_STANDARD += " unordered_set variant vector"


class BuildError(Exception):
    pass


class Toolchain:
    """Everything that it builds goes in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._numbers = itertools.count(1)  # builds may run on several threads
        self._flags = ["-std=c++17", "-fPIC", f"-I{HERE / 'device'}", f"-I{HERE / 'host'}"]
        # Reading the standard headers is most of the cost of a host file.
        self._standard = self.write(".hpp", "".join(f"#include <{h}>\n" for h in _STANDARD.split()))
        self._run(self._standard, "-o", f"{self._standard}.gch")
        machine = "".join(f'#include "{path}"\n' for path in sorted(HERE.glob("src/*.cpp")))
        self.emulator = self.shared(self.host(self.write(".cpp", machine), "-Wall", "-Werror"))

    def _new(self, suffix: str) -> Path:
        return self.folder / f"built_{next(self._numbers)}{suffix}"

    def write(self, suffix: str, text: str) -> Path:
        path = self._new(suffix)
        path.write_text(text, "latin-1")
        return path

    def _run(self, *arguments: str | Path) -> None:
        command = [COMPILER, *self._flags, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise BuildError(done.stderr)

    def _make(self, suffix: str, *arguments: str | Path) -> Path:
        made = self._new(suffix)
        self._run(*arguments, "-o", made)
        return made

    def _device_source(self, source: Path | str) -> Path:
        text = source if isinstance(source, str) else source.read_text("latin-1")
        return self.write(".cpp", _LAUNCH.sub(r"emulator::Launcher(\1, \2)", text))

    def host(self, source: Path, *flags: str) -> Path:
        """An object file of ordinary C++."""
        return self._make(".o", "-include", self._standard, *flags, "-c", source)

    def device(self, source: Path | str, *flags: str) -> Path:
        """Kernels and their launches, from a file or from text.

        It is a library that binds its own names, because the same kernel classes are compiled
        again and again under different macros, and on the chip those never meet.
        """
        return self.shared(*flags, self._device_source(source), self.emulator)

    def host_pass(self, source: Path | str, *flags: str) -> None:
        """Checks that the source also compiles as the vendor's compiler sees it for the host."""
        self._run("-D__NPU_HOST__", "-fsyntax-only", *flags, self._device_source(source))

    def shared(self, *arguments: str | Path) -> Path:
        return self._make(".so", "-shared", "-Wl,-Bsymbolic", *arguments)

    def program(self, parts: Sequence[Path]) -> Path:
        return self._make("", *parts, self.emulator)
