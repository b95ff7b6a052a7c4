"""The host launcher's tables, and the build file."""

from edgewise.migrate._carry import hook_name
from edgewise.migrate._combinations import Port
from edgewise.migrate._entries import EntryFile
from edgewise.migrate._operator import Operator
from edgewise.migrate._source import Refusal

_KINDS = {"REQUIRED": "kRequired", "OPTIONAL": "kOptional", "DYNAMIC": "kList"}
_ZEROES = {"0", "0.0", "0.0f"}


def header(operator: Operator) -> str:
    return f"""\
// The host launcher of {operator.definition.name}. direct/operator.hpp says how to call it.
#pragma once

#include "direct/operator.hpp"

const direct::Operator& {operator.name}_operator();
"""


def _port(operator: Operator, port: Port, is_output: bool) -> str:
    if port.kind not in _KINDS:
        raise Refusal(port.place, "a tensor is neither required, optional nor a list", port.kind)
    flags = ["direct::" + _KINDS[port.kind]]
    if "ValueDepend" in port.settings:
        flags += ["direct::kReadOnHost"]
    if initial := port.settings.get("InitValue"):
        if [t.text for t in initial[0] if t.text != "}"][-1] not in _ZEROES:
            raise Refusal(port.place, "an output starts from a value other than zero", port.name)
        flags += ["direct::kZeroed"]
    if is_output and operator.role(port) != "inferred":
        flags += ["direct::kGiven" if operator.role(port) == "given" else "direct::kInPlace"]
    return f'{{"{port.name}", {" | ".join(flags)}}}'


def _table(name: str, items: list[str]) -> str:
    return f"    made.{name} = {{\n" + "".join(f"        {item},\n" for item in items) + "    };"


def source(operator: Operator, files: list[EntryFile]) -> str:
    definition = operator.definition
    hooks = [hook_name(operator, number) for number in range(len(operator.host.hooks))]
    rows = [", ".join(f"{{ge::{t}, ge::{f}}}" for t, f in row) for row in definition.rows]
    variants = []
    for file in files:
        served = sorted({row for entry in file.entries for row in entry.rows})
        variants += [f"{{{{{', '.join(map(str, served))}}}, {file.launcher}}}"]
    attributes = [f'{{"{a.name}", direct::k{a.type}}}' for a in definition.attributes]
    lines = ['#include "launcher.h"', "", '#include "direct/context.hpp"', ""]
    lines += [f'extern "C" const direct::Hooks {hook};' for hook in hooks]
    lines += [f"bool {file.launcher}(const direct::Launch& launch);" for file in files]
    lines += ["", "static direct::Operator Describe()", "{", "    direct::Operator made;"]
    lines += [
        f'    made.name = "{definition.name}";',
        _table("inputs", [_port(operator, port, False) for port in definition.inputs]),
        _table("outputs", [_port(operator, port, True) for port in definition.outputs]),
        _table("attributes", attributes),
        "    // Each supported combination: the inputs, then the outputs.",
        _table("combinations", [f"{{{row}}}" for row in rows]),
        "    // The combinations that each file of entries was compiled for.",
        _table("variants", variants),
        _table("hooks", [f"&{hook}" for hook in hooks]),
        f"    made.tiling_by_value = {str(bool(operator.by_value)).lower()};",
        "    return made;",
        "}",
        "",
        f"const direct::Operator& {operator.name}_operator()",
        "{",
        "    static const direct::Operator described = Describe();",
        "    return described;",
        "}",
    ]
    return "\n".join(lines) + "\n"


def cmake(operator: Operator, files: list[EntryFile]) -> str:
    units = [operator.tree.destination(unit.path) for unit in operator.host.units]
    sources = ["launcher.cpp", "direct/operator.cpp", *units, *(file.path for file in files)]
    listed = "".join(f'    "{path}"\n' for path in sources)
    name = operator.name
    return f"""\
cmake_minimum_required(VERSION 3.18)
set(CMAKE_ASC_ARCHITECTURES "{operator.definition.chip.arch}" CACHE STRING "NPU architecture")
find_package(ASC REQUIRED)
project({name} LANGUAGES ASC CXX)
option(WITH_TORCH "Build the PyTorch extension" ON)

set(CMAKE_CXX_STANDARD 20)  # which PyTorch's headers need
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Every migrated operator has its own copy of direct/, and they may meet in one process.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

set(CANN "$ENV{{ASCEND_HOME_PATH}}" CACHE PATH "Where CANN is installed")
if(NOT IS_DIRECTORY "${{CANN}}/include")
    message(FATAL_ERROR "CANN is not at '${{CANN}}': source its set_env.sh, or pass -DCANN=...")
endif()

add_library({name}_direct OBJECT
{listed})
target_include_directories({name}_direct PUBLIC "${{CMAKE_CURRENT_SOURCE_DIR}}")
# Before CANN 9.1 its CMake modules do not pass this on.
if(NOT CMAKE_ASC_FLAGS MATCHES "--npu-arch")
    target_compile_options({name}_direct PRIVATE
        "$<$<COMPILE_LANGUAGE:ASC>:--npu-arch=${{CMAKE_ASC_ARCHITECTURES}}>")
endif()
# CANN's own libraries may export the names of code carried here, built for the registry's context.
target_link_options({name}_direct INTERFACE "-Wl,-Bsymbolic")
foreach(top include pkg_inc asc/include)
    foreach(inner . base external exe_graph op_common op_common/op_host tiling ascendc/host_api)
        if(IS_DIRECTORY "${{CANN}}/${{top}}/${{inner}}")
            target_include_directories({name}_direct SYSTEM PUBLIC "${{CANN}}/${{top}}/${{inner}}")
        endif()
    endforeach()
endforeach()
# Which of these exist depends on the version of CANN.
foreach(library tiling_api ops_base register metadef graph_base platform ascendcl c_sec
        unified_dlog ascendalog)
    find_library(CANN_${{library}} ${{library}} PATHS "${{CANN}}/lib64" NO_DEFAULT_PATH)
    if(CANN_${{library}})
        target_link_libraries({name}_direct PUBLIC "${{CANN_${{library}}}}")
    endif()
endforeach()

if(WITH_TORCH)
    find_package(Python3 COMPONENTS Interpreter REQUIRED)
    execute_process(
        COMMAND "${{Python3_EXECUTABLE}}" -c "import torch, torch_npu
print(torch.utils.cmake_prefix_path, *torch_npu.__path__, sep=';')"
        OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT found)
        message(FATAL_ERROR "${{Python3_EXECUTABLE}} cannot import torch and torch_npu")
    endif()
    list(GET found 0 torch_cmake)
    list(GET found 1 torch_npu)
    find_package(Torch REQUIRED HINTS "${{torch_cmake}}")
    separate_arguments(TORCH_CXX_FLAGS)
    target_compile_options({name}_direct PUBLIC ${{TORCH_CXX_FLAGS}})

    add_library({name} SHARED torch_extension.cpp)
    # bisheng adds the runtime libraries that the kernels need.
    set_target_properties({name} PROPERTIES LINKER_LANGUAGE ASC)
    target_include_directories({name} SYSTEM PRIVATE "${{torch_npu}}/include")
    target_link_directories({name} PRIVATE "${{torch_npu}}/lib")
    target_link_libraries({name} PRIVATE {name}_direct ${{TORCH_LIBRARIES}} torch_npu)
endif()
"""
