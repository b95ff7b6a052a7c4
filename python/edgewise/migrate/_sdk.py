"""What the migrator knows of CANN: chips, data types, headers and the registry's names."""

import re
from typing import NamedTuple

HOST_PASS = "__NPU_HOST__"


class Chip(NamedTuple):
    arch: str
    folders: tuple[str, ...]  # where projects keep the code for this chip alone
    macros: dict[str, int]
    passes: tuple[dict[str, int], ...]  # a kernel is compiled for vector cores and for cube cores


def _chip(number: int, core: int, *folders: str) -> Chip:
    macros = {"__NPU_ARCH__": number, "__CCE_AICORE__": core, f"__DAV_C{core}__": 1}
    passes = tuple({f"__DAV_{k}__": 1, f"__DAV_C{core}_{k}__": 1} for k in ("VEC", "CUBE"))
    return Chip(f"dav-{number}", folders, macros, passes)


_A2, _A5 = _chip(2201, 220, "arch22", "arch32"), _chip(3510, 310, "arch35")
CHIPS = {"ascend910b": _A2, "ascend910_93": _A2, "ascend950": _A5, "ascend910_95": _A5}
ARCH_FOLDER = re.compile(r"arch\d\d")
LANGUAGE = {"__cplusplus": 201703, "__GNUC__": 7}


class DataType(NamedTuple):
    code: int
    cpp: str  # in a kernel
    label: str  # in an entry's name


DATA_TYPES = {
    "DT_FLOAT": DataType(0, "float", "fp32"),
    "DT_FLOAT16": DataType(1, "half", "fp16"),
    "DT_INT8": DataType(2, "int8_t", "int8"),
    "DT_INT32": DataType(3, "int32_t", "int32"),
    "DT_UINT8": DataType(4, "uint8_t", "uint8"),
    "DT_INT16": DataType(6, "int16_t", "int16"),
    "DT_UINT16": DataType(7, "uint16_t", "uint16"),
    "DT_UINT32": DataType(8, "uint32_t", "uint32"),
    "DT_INT64": DataType(9, "int64_t", "int64"),
    "DT_UINT64": DataType(10, "uint64_t", "uint64"),
    "DT_DOUBLE": DataType(11, "double", "fp64"),
    "DT_BOOL": DataType(12, "bool", "bool"),
    "DT_COMPLEX64": DataType(16, "complex64", "complex64"),
    "DT_BF16": DataType(27, "bfloat16_t", "bf16"),
    "DT_INT4": DataType(29, "int4b_t", "int4"),
    "DT_COMPLEX32": DataType(33, "complex32", "complex32"),
    "DT_HIFLOAT8": DataType(34, "hifloat8_t", "hif8"),
    "DT_FLOAT8_E5M2": DataType(35, "fp8_e5m2_t", "e5m2"),
    "DT_FLOAT8_E4M3FN": DataType(36, "fp8_e4m3fn_t", "e4m3"),
    "DT_FLOAT8_E8M0": DataType(37, "fp8_e8m0_t", "e8m0"),
    "DT_FLOAT4_E2M1": DataType(40, "fp4x2_e2m1_t", "e2m1"),
    "DT_FLOAT4_E1M2": DataType(41, "fp4x2_e1m2_t", "e1m2"),
}
# Layouts that a dense tensor can hold as it is. The others are blocked.
DENSE_FORMATS = {
    "FORMAT_NCHW": 0,
    "FORMAT_NHWC": 1,
    "FORMAT_ND": 2,
    "FORMAT_HWCN": 16,
    "FORMAT_NDHWC": 27,
    "FORMAT_NCDHW": 30,
    "FORMAT_DHWCN": 31,
    "FORMAT_NCL": 47,
}
# A registry build has these as macros. A direct one does not, and `#if` would read them as 0.
CODES = (
    {name: dtype.code for name, dtype in DATA_TYPES.items()}
    | DENSE_FORMATS
    | {"DT_COMPLEX128": 17, "DT_UNDEFINED": 28, "DT_UINT1": 30, "DT_INT2": 31, "DT_UINT2": 32}
    | {"FORMAT_NC1HWC0": 3, "FORMAT_FRACTAL_Z": 4, "FORMAT_FRACTAL_NZ": 29}
    | {"FORMAT_NDC1HWC0": 32, "FORMAT_FRACTAL_Z_3D": 33}
)
SCALAR_SIZES = {f"{u}int{8 * n}_t": n for u in ("", "u") for n in (1, 2, 4, 8)} | {
    "bool": 1,
    "char": 1,
    "int": 4,
    "float": 4,
    "double": 8,
    "size_t": 8,
}

KERNEL_TYPES = {
    "AIV_ONLY": "__vector__",
    "AIC_ONLY": "__cube__",
    "MIX_AIV_1_0": "__mix__(0, 1)",
    "MIX_AIC_1_0": "__mix__(1, 0)",
    "MIX_AIC_1_1": "__mix__(1, 1)",
    "MIX_AIC_1_2": "__mix__(1, 2)",
}
# Macros that a kernel defines for the SDK's headers to read.
SWITCH = re.compile(r"K_MAX_SHAPE_DIM|ASCENDC_(?!TPL)\w+(?<!_H)(?<!_H_)|SPLIT_CORE_\w+")
DEVICE_ONLY = frozenset({"MicroAPI", "Reg", "RegTensor", "MaskReg"})

SDK_HEADER = re.compile(
    r"""(register|exe_graph|runtime|graph|platform|tiling|log|util|op_common|base|toolchain|acl
        |external|kernel_tiling|lib|adv_api|basic_api|simt_api|micro_api|reg_compute|c_api|impl
        |atvoss|ascendc|utils|include/(adv_api|basic_api|tensor_api|c_api))/.*
      | (op_host/)?(infershape_(elewise|broadcast|reduce)_util|tiling_base_(util|class))\.h
      | op_host/util/\w+\.h | op_kernel/(math_util|platform_util|load_store_utils)\.h
      | kernel_(operator\w*|\w+_intf|tensor|type|tpipe\w*|common|utils|log|event|macros)\.h
      | kernel_struct\w+\.h | matmul/(tiling|constant_tiling|matmul(_config|_intf|_client)?)\.h
      | (securec|dlog_pub|std(int|def|io|lib|bool|arg)|math|string|limits|float|assert|unistd)\.h
      | [a-z_]+""",
    re.VERBOSE,
)
_PREFIX = r"(op_common/)?(op_host/)?"
# The SDK's operator templates. They take the registry's context and use its macros, so they are
# migrated with the operator, from the source of the SDK's opbase package.
TEMPLATE_HEADER = re.compile(
    rf"(op_common/)?atvoss/.*|{_PREFIX}(tiling_base_class|infershape_reduce_util)\.h"
)
TEMPLATE_ROOTS = (
    "pkg_inc",
    "pkg_inc/op_common",
    "include",
    "include/op_common",
    "include/op_common/op_host",
)
# The SDK's headers that belong to the registry, and the file of ours that stands in for each.
REPLACED_HEADERS = [
    (re.compile(pattern), ours)
    for pattern, ours in [
        (r"register/(op_def|op_impl|op_ct_impl|tilingdata_base|op_config)\w*\.h", "context.hpp"),
        (r"(exe_graph/)?runtime/(\w+_context|runtime_attrs|tiling_data)\.h", "context.hpp"),
        (r"(op_common/)?log/log\.h", "log.hpp"),
        (_PREFIX + r"util/platform_util\.h", "platform_util.hpp"),
        (_PREFIX + r"util/const_util\.h", "const_util.hpp"),
        (_PREFIX + r"tiling_base_util\.h", "tiling_util.hpp"),
        (_PREFIX + r"infershape_(elewise|broadcast)_util\.h", "shape_util.hpp"),
        (r".*tiling/template_argument\.h", "template_key.hpp"),
    ]
]
CONTEXTS = frozenset(
    {"TilingContext", "TilingParseContext", "InferShapeContext", "InferDataTypeContext"}
)
CONTEXT_PARTS = frozenset({"RuntimeAttrs", "ComputeNodeInfo", "AnchorInstanceInfo", "TilingData"})
LOG_MACRO = re.compile(r"OP_(LOG|CHECK)\w*")
# What those templates offer a host. The compiled SDK has them for the registry's context only.
CONTEXT_LIBRARIES = frozenset(
    {"ElewiseBaseTiling", "BroadcastBaseTiling", "ReduceOpTiling", "Tiling4ReduceOp"}
    | {"InferShape4Reduce", "TilingBaseClass"}
)
NEEDS_OPBASE = "the operator is built on the SDK's templates; give their source with --opbase"
HOOK_MACRO = re.compile(r"IMPL_OP(_OPTILING|_INFERSHAPE|_INFER_\w+)?")
REGISTRY_MACRO = re.compile(
    r"""GET_TILING_DATA(_WITH_STRUCT|_MEMBER|_PTR_WITH_STRUCT)? | COPY_TILING_WITH_(STRUCT|ARRAY)
      | TILING_KEY_(IS|VAR|LIST) | REGISTER_TILING_(DEFAULT|FOR_TILINGKEY|DATA_CLASS)
      | REGISTER_NONE_TILING | (BEGIN|END)_TILING_DATA_DEF | TILING_DATA_FIELD_DEF(_ARR|_STRUCT)?
      | IMPL_OP(_OPTILING|_INFERSHAPE|_INFER_\w+)? | OP_ADD""",
    re.VERBOSE,
)


def replacement(header: str) -> str | None:
    return next((ours for pattern, ours in REPLACED_HEADERS if pattern.fullmatch(header)), None)
