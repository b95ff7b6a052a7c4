"""One operator, understood: its definition, both its sides, and how its tiling data travels."""

from functools import cached_property
from pathlib import Path
from typing import Literal

from edgewise.migrate import _sdk
from edgewise.migrate._combinations import Port
from edgewise.migrate._definition import Definition
from edgewise.migrate._host import Host
from edgewise.migrate._kernel import READS, Entry, Kernel, is_gm_addr
from edgewise.migrate._locate import locate
from edgewise.migrate._outline import Declaration, outline
from edgewise.migrate._preprocess import OPENS
from edgewise.migrate._source import Call, Refusal, Source, calls, names, spell, texts
from edgewise.migrate._structs import Struct, last_name, plain_struct, with_nested
from edgewise.migrate._tree import Repository, Tree

Role = Literal["inferred", "given", "in place"]

# A struct passed by value is on the kernel's small stack twice: as the argument and as its copy.
_MAX_BY_VALUE = 2048
_CUBE = {"REGIST_MATMUL_OBJ", "MatmulImpl", "Mmad", "Fixpipe"}


def find(source: Path, name: str | None, soc: str | None, opbase: Path | None) -> "Operator":
    if not source.is_dir():
        raise ValueError(f"{source} is not a folder")
    source = source.resolve()
    repository = Repository.around(source, opbase)
    found = locate(source, name, repository)
    if len(found) == 1:
        return Operator(Definition(found[0], soc), repository)
    listed = ", ".join(
        sorted({operator.name for operator in found or locate(source, None, repository)})
    )
    if not listed:
        raise Refusal(source, "no operator is defined here", "no `op_host` holds an OpDef class")
    if not found:
        raise ValueError(f"{source} has no operator {name}; it has {listed}")
    if len({operator.name for operator in found}) == 1:
        places = ", ".join(str(operator.source.path) for operator in found)
        raise Refusal(source, "the operator is defined twice", places)
    raise ValueError(f"{source} has several operators; choose one with --op: {listed}")


class Operator:
    def __init__(self, definition: Definition, repository: Repository) -> None:
        self.definition = definition
        self.tree = Tree(definition.folder, repository, definition.chip)
        self.host = Host(definition, self.tree)
        self.host.check()
        self.kernel = Kernel(definition, self.tree)
        self.name = self.kernel.function
        self.default_struct = self._default_struct()
        self.kernel.closure.need([last_name(self.default_struct)])
        self.declared_by_kernel = {
            declaration.name: declaration
            for source in self.kernel.files
            for declaration in self.kernel.closure.declarations(source)
            if declaration.kind == "type" and declaration.name
        }
        self.structs = self._structs()
        self.why_by_pointer = ""
        self.by_value = self._by_value()

    def _default_struct(self) -> str:
        """The struct that GET_TILING_DATA reads, whatever the key."""
        builds = self.kernel.builds
        reads = [c for b in builds for c in b.reads if c.name.text == "GET_TILING_DATA"]
        registered = {
            spell(call.arguments[0])
            for build in builds
            for call in calls(build.unit.tokens, "REGISTER_TILING_DEFAULT")
        }
        if not registered and (default := self.host.default_struct()):
            registered = {default}
        if reads and len(registered) != 1:
            reason = "GET_TILING_DATA has no single registered struct to read"
            raise Refusal(reads[0].name.place, reason, ", ".join(sorted(registered)))
        return min(registered, default="")

    def _read_by(self, call: Call) -> str:
        is_default = call.name.text == "GET_TILING_DATA"
        return last_name(self.default_struct if is_default else spell(call.arguments[0]))

    def _structs(self) -> dict[str, Struct]:
        """The registry's structs that either side uses, and the plain ones that are read."""
        known = dict(self.host.structs)
        wanted = self.host.closure.needed | self.kernel.closure.needed
        structs = {s.name: s for s in with_nested(sorted(wanted & set(known)), known)}
        for struct in structs.values():
            for member in struct.members:
                if not member.nested and member.type not in _sdk.SCALAR_SIZES:
                    raise Refusal(member.place, "a tiling field is not a number", member.type)
        return structs

    @cached_property
    def plain_structs(self) -> dict[str, Struct]:
        """The kernel's own structs that it reads as tiling data, if the host pass can see them."""
        constants = self.kernel.entries[0].build.constants
        pending = sorted({self._read_by(c) for build in self.kernel.builds for c in build.reads})
        found: dict[str, Struct] = {}
        while pending:
            declaration = self.declared_by_kernel.get(pending.pop())
            if declaration and declaration.name not in found and self._is_portable(declaration):
                struct = plain_struct(declaration, constants)
                found[declaration.name] = struct or Struct(
                    declaration.name, [], declaration.place, declaration
                )
                pending += [last_name(member.type) for member in found[declaration.name].members]
        return found

    def _is_portable(self, declaration: Declaration) -> bool:
        namesakes = [
            other
            for source in self.kernel.files
            for other in outline(source)
            if other.name == declaration.name and other.kind == "type"
        ]
        is_struct = declaration.body >= 0 and declaration.tokens[0].text in ("struct", "class")
        return is_struct and len(namesakes) == 1 and self._is_plain_header(declaration.source)

    def _is_plain_header(self, source: Source, depth: int = 0) -> bool:
        """Whether the host pass can include it, and it means the same there."""
        conditions = [directive for directive in source.directives if directive.name in OPENS]
        once = any(texts(d.tokens) == ["#", "pragma", "once"] for d in source.directives)
        if len(conditions) != (0 if once and not conditions else 1) or depth > 8:
            return False
        words = names(source.tokens)
        if words & {"__aicore__", "__gm__", "half", "bfloat16_t", *_sdk.DEVICE_ONLY, *_sdk.CODES}:
            return False
        for include in source.includes:
            inner = self.tree.resolve(include)
            if inner and not self._is_plain_header(inner, depth + 1):
                return False
            if not inner and include.header.startswith(("atvoss/", "lib/", "simt_api/")):
                return False
        return True

    def _by_value(self) -> dict[str, Struct]:
        """The struct that each entry takes by value, or nothing if all take a device pointer."""
        kernel = self.kernel
        if any(build.name and build.tiling_escapes for build in kernel.builds):
            self.why_by_pointer = "the kernel uses the pointer itself, outside the entry's reads"
            return {}
        if not is_gm_addr([[], *kernel.declaration.parameters][-1]):
            self.why_by_pointer = "a macro writes the entry's parameters"
            return {}
        available = {n: s for n, s in self.structs.items() if n not in self.declared_by_kernel}
        available |= self.plain_structs
        chosen = {}
        for entry in kernel.entries:
            read = {self._read_by(call) for call in entry.build.reads}
            if len(read) != 1:
                live = (c for statement in kernel.live(entry) for c in calls(statement, *READS))
                read = {self._read_by(call) for call in live} or set(sorted(read)[:1])
            struct = available.get(min(read)) if len(read) == 1 else None
            if struct is None:
                self.why_by_pointer = (
                    f"no one struct that the host pass can see serves {entry.name}"
                )
                return {}
            if (struct.layout(available).size or 0) > _MAX_BY_VALUE:
                self.why_by_pointer = f"`{struct.name}` is over {_MAX_BY_VALUE} bytes"
                return {}
            chosen[entry.name] = struct
        return chosen

    @property
    def kernel_structs(self) -> list[Struct]:
        """Those that the registry build would have declared for the kernel."""
        needed = self.kernel.closure.needed
        return [
            s for n, s in self.structs.items() if n in needed and n not in self.declared_by_kernel
        ]

    def kernel_uses(self, *words: str) -> bool:
        return any(w in self.kernel.closure.needed and w in self.kernel.names for w in words)

    def qualifiers(self, entry: Entry) -> str:
        # The compiler does not infer the cores of a file with several kernels.
        cores = entry.key.cores or ("MIX_AIC_1_2" if self.kernel_uses(*_CUBE) else "AIV_ONLY")
        syncs = self.kernel_uses("SyncAll")
        # The registry build finds this out for itself: a barrier needs the mixed launch.
        if syncs and cores == "AIV_ONLY":
            cores = "MIX_AIV_1_0"
        batch = "__schedmode__(1) " * (syncs or "SetScheduleMode" in self.host.closure.needed)
        return f"{batch}__global__ {_sdk.KERNEL_TYPES[cores]}"

    def role(self, output: Port) -> Role:
        """Where an output comes from. What the operator does not say, its caller must."""
        definition = self.definition
        if any(output.name == port.name for port in definition.inputs):
            return "in place"
        column, count = definition.ports.index(output), len(definition.inputs)
        dtypes = {(row[:count], row[column].dtype) for row in definition.rows}
        follows = len(dtypes) == len({inputs for inputs, _ in dtypes})
        typed = follows or self.host.has("InferDataType")
        known = typed and self.host.has("InferShape") and output.kind != "DYNAMIC"
        return "inferred" if known else "given"
