"""The tiling data as plain structs, with assertions on their layout, and the host's accessors."""

from collections.abc import Iterator, Mapping

from edgewise.migrate._operator import Operator
from edgewise.migrate._structs import ALIGNMENT, Member, Struct, last_name, with_nested

HEADER = "plain_tiling.h"


def header(operator: Operator) -> str:
    structs, plain = operator.structs, operator.plain_structs
    lines = [
        "// The tiling data, as the host writes it and the kernel reads it.",
        "#pragma once",
        "",
    ]
    lines += ["#include <cstddef>", "#include <cstdint>", "#include <type_traits>"]
    if any(
        m.nested and last_name(m.type) not in structs for s in structs.values() for m in s.members
    ):
        lines += ['#include "kernel_tiling/kernel_tiling.h"']
    if structs:
        lines += ["", "namespace plain {"]
        for struct in structs.values():
            lines += ["", f"struct alignas({ALIGNMENT}) {struct.name} {{"]
            lines += [f"    {_member(member, structs)};" for member in struct.members]
            lines += ["};", *_assertions(struct, struct.name, structs)]
        lines += ["", "} // namespace plain"]
    if plain or operator.kernel_structs:
        lines += ["", "#if defined(DIRECT_KERNEL_UNIT)"]
        lines += [f"using {struct.qualified};" for struct in operator.kernel_structs]
        homes = (s.declaration.source.path for s in plain.values() if s.declaration)
        lines += [f'#include "{operator.tree.destination(p)}"' for p in dict.fromkeys(homes)]
        for struct in with_nested(plain, plain):
            lines += _assertions(struct, struct.qualified, plain)
        lines += ["#endif"]
    return "\n".join(lines) + "\n"


def _member(member: Member, structs: Mapping[str, Struct]) -> str:
    if member.nested:
        name = last_name(member.type)
        space = "plain" if name in structs else "AscendC::tiling"
        return f"alignas({ALIGNMENT}) {space}::{name} {member.name}"
    return f"{member.type} {member.name}" + (f"[{member.length}]" if member.extent else "")


def _assertions(struct: Struct, name: str, others: Mapping[str, Struct]) -> Iterator[str]:
    yield f"static_assert(std::is_trivially_copyable<{name}>::value);"
    offsets, size, _ = struct.layout(others)
    for member, offset in zip(struct.members, offsets, strict=False):
        yield f"static_assert(offsetof({name}, {member.name}) == {offset});"
    if size is not None and struct.members:
        yield f"static_assert(sizeof({name}) == {size});"


def accessor_class(struct: Struct) -> str:
    """The class that tiling code fills. It has the registry's accessors, so that code can stay."""
    plain = f"::plain::{struct.name}"
    lines = [f"class {struct.name} : public direct::Fields<{plain}> {{", "public:"]
    saves = []
    for kind, name, count, extent, nested, _ in struct.members:
        if nested:
            lines += [f"    {kind} {name};"]
            saves += [f"        {name}.SaveToBuffer(&plain_.{name}, sizeof plain_.{name});"]
        elif extent:
            lines += [
                f"    static_assert(({extent}) == {count});",
                f"    void set_{name}(const {kind}* values) {{ Assign(plain_.{name}, values); }}",
                f"    {kind}* get_{name}() {{ return plain_.{name}; }}",
            ]
        else:
            lines += [
                f"    void set_{name}({kind} value) {{ plain_.{name} = value; }}",
                f"    {kind} get_{name}() const {{ return plain_.{name}; }}",
            ]
    if saves:
        lines += ["    void SaveToBuffer(void* buffer, size_t capacity)", "    {", *saves]
        lines += ["        Fields::SaveToBuffer(buffer, capacity);", "    }"]
    return "\n".join([*lines, "};"])
