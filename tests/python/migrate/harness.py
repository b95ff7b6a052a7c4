"""Builds an operator for the emulator, before and after migration, and runs calls through it."""

import io
import re
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
from migrating import OPBASE
from toolchain import HERE

DRIVERS = Path(__file__).parent / "drivers"
REGISTRY = f"-I{HERE / 'registry'}", f"-I{OPBASE}/pkg_inc", f"-I{OPBASE}/pkg_inc/op_common"
DTYPES = {0: np.float32, 1: np.float16, 3: np.int32, 9: np.int64}
CODES = {np.dtype(dtype): code for code, dtype in DTYPES.items()}
KERNEL_TYPES = {0: "float", 1: "half", 3: "int32_t"}


class Recipe(NamedTuple):
    """What the registry build would work out for itself. The migrator is not asked."""

    name: str
    buffers: int  # inputs and outputs
    dtypes: list[int]
    keys: dict[int, str]  # each with its template arguments, if any
    tiling_header: str | None = None
    takes_list: bool = False
    zeroes_output: bool = False


class Call(NamedTuple):
    inputs: list[list[np.ndarray]]
    attributes: tuple = ()
    cores: int = 48
    unified_buffer: int = 192 << 10


class Reply(NamedTuple):
    key: int
    blocks: int
    workspace: int
    tiling: bytes
    output: np.ndarray


class Builder:
    def __init__(self, toolchain):
        self.tools = toolchain
        self.main = toolchain.host(DRIVERS / "main.cpp")
        self.registry = toolchain.host(DRIVERS / "registry.cpp", *REGISTRY)
        self.runtime = None

    def before(self, repo, folder, op, recipe):
        # Kernels are installed side by side without their `op_kernel`, and include each other so.
        installed = self.tools.folder / f"installed_{op}"
        installed.mkdir()
        (installed / "tiles").symlink_to(repo / "math/tiles/op_kernel")
        (installed / op).mkdir()
        variants = [(dtype, key) for dtype in recipe.dtypes for key in recipe.keys]
        parts = [
            self.tools.device(
                _binary(folder, op, recipe, *variant), *REGISTRY, f"-I{installed / op}"
            )
            for variant in variants
        ]
        table = '#include "registry.hpp"\n'
        table += "".join(f"void launch_{t}_{k}(uint32_t, uint8_t **);\n" for t, k in variants)
        table += f'const Registered registered = {{"{recipe.name}", {recipe.takes_list:d}, '
        table += f"{recipe.zeroes_output:d}, {{"
        table += "".join(f"{{{t}, {k}, launch_{t}_{k}}}," for t, k in variants) + "}};\n"
        sources = [*sorted(folder.glob("op_host/*.cpp")), *repo.glob("common/src/*.cpp")]
        sources += OPBASE.glob("src/**/*.cpp")
        table += "".join(f'#include "{source}"\n' for source in sources)
        includes = *REGISTRY, f"-I{DRIVERS}", f"-I{repo}", f"-I{repo / 'common/inc'}"
        host = self.tools.host(self.tools.write(".cpp", table), *includes)
        return self.tools.program([self.main, self.registry, host, *parts])

    def parts_after(self, project):
        """All that the project's CMake file lists, built with no registry header in reach."""
        include = f"-I{project}"
        self.runtime = self.runtime or [
            self.tools.host(source, include, "-Wall", "-Werror")
            for source in (project / "direct/operator.cpp", DRIVERS / "direct.cpp")
        ]
        objects, libraries = [self.runtime[0]], []
        for name in re.findall(r'^    "(.*)"$', (project / "CMakeLists.txt").read_text(), re.M):
            if name.endswith(".asc"):
                self.tools.host_pass(project / name, include)
                libraries.append(self.tools.device(project / name, include))
            elif name != "direct/operator.cpp":
                objects.append(self.tools.host(project / name, include))
        return objects + libraries

    def after(self, project, op):
        parts = self.parts_after(project)
        named = (
            f"namespace direct {{ struct Operator; }}\nconst direct::Operator &{op}_operator();\n"
        )
        named += f"const direct::Operator &Migrated() {{ return {op}_operator(); }}\n"
        return self.tools.program(
            [self.main, self.runtime[1], self.tools.write(".cpp", named), *parts]
        )


def _binary(folder, op, recipe, dtype, key):
    parameters = ", ".join(f"GM_ADDR b{i}" for i in range(recipe.buffers + 2))
    own = "".join(f"b{i}, " for i in range(recipe.buffers))
    tiling = f'#include "{folder}/op_host/{recipe.tiling_header}"\nusing namespace optiling;'
    return f"""
#include "registry_kernel.hpp"
#define DTYPE_X {KERNEL_TYPES[dtype]}
#define DTYPE_Y {KERNEL_TYPES[dtype]}
#define ORIG_DTYPE_X {dtype}
#define TILING_KEY_VAR {key}
#define EMULATOR_DEFAULT_TILING TilingOf{recipe.name}
{tiling if recipe.tiling_header else ""}
#include "{folder}/op_kernel/{op}.cpp"
static void Entry({parameters}) {{
    GM_ADDR workspace = b{recipe.buffers};
    AscendC::SetSysWorkspaceForce(workspace);
    {op}{recipe.keys[key]}({own}AscendC::GetUserWorkspace(workspace), b{recipe.buffers + 1});
}}
void launch_{dtype}_{key}(uint32_t blocks, uint8_t **b) {{
    Entry<<<blocks, nullptr, nullptr>>>({", ".join(f"b[{i}]" for i in range(recipe.buffers + 2))});
}}
"""


def _numbers(*values):
    return struct.pack(f"={len(values)}q", *values)


def _string(data):
    return _numbers(len(data)) + data


def _encode(call):
    data = _numbers(call.cores, call.unified_buffer, len(call.inputs))
    for port in call.inputs:
        data += _numbers(len(port))
        for array in port:
            data += _numbers(CODES[array.dtype], array.ndim, *array.shape) + _string(
                array.tobytes()
            )
    data += _numbers(len(call.attributes))
    for value in call.attributes:
        if isinstance(value, str):
            data += _numbers(ord("s")) + _string(value.encode())
        elif isinstance(value, float):
            data += _numbers(ord("f")) + _string(struct.pack("=f", value))
        else:
            data += _numbers(ord("l")) + _string(_numbers(*value))
    return data


def run(program, calls):
    """A Reply for each call, or the text of its error."""
    sent = b"".join(map(_encode, calls))
    replies = io.BytesIO(
        subprocess.run([program], input=sent, capture_output=True, check=True).stdout
    )

    def number():
        return struct.unpack("=q", replies.read(8))[0]

    def reply():
        if error := replies.read(number()):
            return error.decode()
        key, blocks, workspace, dtype = (number() for _ in range(4))
        shape = [number() for _ in range(number())]
        tiling = replies.read(number())
        output = np.frombuffer(replies.read(number()), DTYPES[dtype]).reshape(shape)
        return Reply(key, blocks, workspace, tiling, output)

    return [reply() for _ in calls]
