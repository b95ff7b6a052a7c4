"""`--check` passes faithful migrations, and points at the line where one stops being so."""

import shutil

import pytest
from migrating import DATA, FOLDERS, check, command, edit, migrate

HOST, KERNEL = "op_host/scale_add.cpp", "op_kernel/scale_add_kernel.h"
ENTRIES = "entries/scale_add_fp16.asc"
CEILING = "(blocks + cores - 1) / cores", "blocks / cores"
FIELDS = "uint32_t perCore;\n    float alpha;", "float alpha;\n    uint32_t perCore;"

# The operator, the file, its edit, what is said, and whether the edited line is the one named.
OURS = [
    ("scale_add", HOST, *CEILING, "`TilingFunc` differs", True),
    ("scale_add", HOST, "BLOCK_BYTES = 32", "BLOCK_BYTES = 64", "`BLOCK_BYTES` differs", True),
    (
        "scale_add",
        HOST,
        "} else {\n        context->SetTilingKey(2);\n    }",
        "}",
        "differs",
        False,
    ),
    ("scale_add", HOST, "direct::TilingContext", "gert::TilingContext", "the registry", True),
    ("scale_add", "plain_tiling.h", *FIELDS, "`float alpha` was `uint32_t perCore`", True),
    ("scale_add", "plain_tiling.h", "uint64_t total", "uint32_t total", "field 2", True),
    ("scale_add", "plain_tiling.h", "starts[49]", "starts[48]", "field 5", True),
    (
        "scale_add",
        "plain_tiling.h",
        "uint8_t buffers;",
        "uint8_t buffers, more;",
        "new field",
        True,
    ),
    ("scale_add", "plain_tiling.h", "alignas(8) TileShape", "TileShape", "`alignas`", True),
    (
        "scale_add",
        "op_host/scale_add_tiling.h",
        "plain_.total =",
        "plain_.perCore =",
        "`total`",
        True,
    ),
    ("scale_add", KERNEL, "mine - at", "mine", "`KernelScaleAdd` differs", True),
    ("scale_add", KERNEL, '"local_deps.h"', '"../../tiles/tiles.h"', "leaves the tree", True),
    ("scale_add", "local_deps.h", "a < b", "a > b", "`Smaller` differs", True),
    ("scale_add", "local_deps.h", "* sizeof(T)", "* 4", "macro `TILES_BYTES`", True),
    ("scale_add", "op_kernel/scale_add.cpp", "<false>", "<true>", "`scale_add` differs", True),
    ("scale_add", "op_kernel/scale_add.cpp", "DIRECT_KEY == 1", "DIRECT_KEY <= 2", "differs", True),
    (
        "scale_add",
        "op_kernel/scale_add.cpp",
        "DIRECT_KEY == 1",
        "TILING_KEY_IS(1)",
        "registry",
        True,
    ),
    ("scale_add", ENTRIES, "case 2UL:", "case 3UL:", "key 2, DTYPE_X=half", False),
    ("scale_add", ENTRIES, "key_2<<<", "key_1<<<", "never launches", False),
    ("scale_add", ENTRIES, "<2UL>", "<1UL>", "does not call `::scale_add<2UL>", False),
    ("scale_add", ENTRIES, "DTYPE_X half", "DTYPE_X float", "not built with DTYPE_X=half", False),
    ("scale_add", ENTRIES, "GM_ADDR bias", "void* bias", "`void*bias` is not GM_ADDR", True),
    ("scale_add", ENTRIES, "launch.buffers[1], ", "", "takes 5 arguments", False),
    ("scale_add", ENTRIES, "buffers[1]", "buffers[0]", "`0` is not what the original gives", True),
    ("scale_add", ENTRIES, "#if !defined(__NPU_HOST__)", "#if 1", "host-pass guard", False),
    (
        "scale_add",
        ENTRIES,
        "{\n#if !defined(__NPU_HOST__)",
        "{\n#if 1",
        "not its definition",
        False,
    ),
    ("scale_add", "launcher.cpp", "{{1}, launch", "{{0}, launch", "`0` is not what", True),
    ("row_reduce", "deps/common/src/arithmetic.cpp", "(a + b - 1) / b", "a / b", "`CeilDiv`", True),
    (
        "row_reduce",
        "op_host/row_reduce_tiling.cpp",
        "FullLoad, 1",
        "FullLoad, 3",
        "`3` is not",
        True,
    ),
    (
        "row_reduce",
        "op_kernel/row_reduce_tiling_data.h",
        "int32_t length",
        "int32_t size",
        "field 1",
        True,
    ),
    (
        "shift",
        "op_kernel/shift.h",
        "DIRECT_KEY == 4",
        "DIRECT_KEY == 5",
        "`ShiftAll` differs",
        True,
    ),
    ("shift", "entries/shift_fp32_key_4.asc", "KEY 4UL", "KEY 3UL", "with DIRECT_KEY=4UL", False),
    ("negate", "opbase/src/op_common/atvoss/flat_tiling.cpp", " + round - 1", "", "Share", True),
]

MERGED = """if (total % perBlock == 0) {
        plan.key = 1;
    } else {
        plan.key = 2;
    }"""
BY_HAND = [
    ("host.cpp", *CEILING, "the tiling differs", True),
    ("host.cpp", MERGED, "plan.key = 2;", "was `if(total%perBlock==0)`", False),
    ("host.cpp", "plan.key = 1", "plan.key = 2", "SetTilingKey(1)", False),
    ("host.cpp", "core < used", "core <= used", "the tiling differs", True),
    ("host.cpp", "tiling.total = total", "tiling.total = used", "the tiling differs", True),
    ("host.cpp", "tiling.total = total", "used--;\n tiling.total = total", "`used--;`", True),
    ("host.cpp", "return tiling;", "tiling.perCore /= 2;\n return tiling;", "new statement", True),
    ("host.cpp", "GetCoreNumAiv()", "GetCoreNumAiv() / 2", "the tiling differs", True),
    ("host.cpp", "tiling.alpha = alpha", "tiling.alpha = alpha + 1", "the tiling differs", True),
    ("host.cpp", "used * 64", "used * 32", "the tiling differs", True),
    ("host.cpp", "BLOCK_BYTES = 32", "BLOCK_BYTES = 16", "`BLOCK_BYTES` differs", True),
    ("host.cpp", "stream, GM_ADDR x", "stream, void* x", "is not its definition's", True),
    ("scale_add_tiling.h", *FIELDS, "field 3 of `ScaleAddTiling`", True),
    ("scale_add_tiling.h", "2 * 24 + 1", "2 * 24", "field 5", False),
    ("scale_add_kernel.h", "mine - at", "mine", "`KernelScaleAdd` differs", True),
    ("local_deps.h", "a < b", "a <= b", "`Smaller` differs", True),
    (
        "entries_half.asc",
        "KernelScaleAdd<false>",
        "KernelScaleAdd<true>",
        "no entry serves key 2",
        False,
    ),
    ("entries_half.asc", "DTYPE_X half", "DTYPE_X float", "DTYPE_X=half", False),
    ("entries_half.asc", "if (key == 1)", "if (key == 1 || key == 2)", "never launches", False),
    ("entries_half.asc", ">>>(x, bias", ">>>(bias, x", "`bias` is passed as `x`", True),
    ("entries_half.asc", "stream, GM_ADDR x", "stream, void* x", "must be GM_ADDR", False),
    (
        "entries_half.asc",
        'extern "C" __global__',
        "template <class T> __global__",
        "a template",
        True,
    ),
    ("entries_half.asc", "#ifndef __NPU_HOST__", "#if 1", "host-pass guard", False),
]


def assert_caught(outcome, place, message, at_the_line):
    assert outcome.status == 1
    assert message in outcome.said
    assert not at_the_line or f"{place}: " in outcome.said.splitlines()[0]


@pytest.mark.parametrize("op", FOLDERS)
def test_our_own_output_passes(op, repo):
    project = migrate(repo, op)
    assert check(repo, op, project).status == 0
    assert "agrees" in check(repo, op, project.parent).said


@pytest.mark.parametrize(("op", "file", "old", "new", "message", "at_the_line"), OURS)
def test_a_mutation_of_our_output_is_caught(op, file, old, new, message, at_the_line, repo):
    project = migrate(repo, op)
    place = edit(project / file, old, new)
    assert_caught(check(repo, op, project), place, message, at_the_line)


def test_layout_comments_includes_and_core_types_are_free(repo):
    project = migrate(repo, "scale_add")
    edit(project / HOST, "uint32_t used = ", "// how many cores\n uint32_t\n used=")
    edit(project / HOST, "namespace optiling {", "#include <cmath>\nnamespace optiling {")
    edit(project / ENTRIES, "__vector__", "__schedmode__(1) __mix__(0, 1)")
    assert check(repo, "scale_add", project).status == 0


@pytest.mark.parametrize("file", ["local_deps.h", HOST, ENTRIES, "plain_tiling.h", "launcher.cpp"])
def test_a_missing_file_is_caught(file, repo):
    project = migrate(repo, "scale_add")
    (project / file).unlink()
    assert check(repo, "scale_add", project).status == 1


def test_a_later_change_to_the_original_is_caught(repo):
    project = migrate(repo, "scale_add")
    place = edit(repo / "math/scale_add" / HOST, *CEILING)
    assert f"{place}: the original" in check(repo, "scale_add", project).said


@pytest.fixture
def by_hand(repo):
    folder = shutil.copytree(DATA / "by_hand", repo.parent / "by_hand")
    shutil.copy(repo / "math/scale_add" / KERNEL, folder)
    edit(folder / "scale_add_kernel.h", "../tiles/tiles.h", "local_deps.h")
    return folder


def test_a_faithful_migration_by_hand_passes(repo, by_hand):
    outcome = check(repo, "scale_add", by_hand)
    assert outcome.status == 0, outcome.said


@pytest.mark.parametrize(("file", "old", "new", "message", "at_the_line"), BY_HAND)
def test_a_slip_of_the_hand_is_caught(file, old, new, message, at_the_line, repo, by_hand):
    place = edit(by_hand / file, old, new)
    assert_caught(check(repo, "scale_add", by_hand), place, message, at_the_line)


def test_what_is_not_a_migration_fails(repo, tmp_path):
    source = repo / "math/scale_add"
    (tmp_path / "empty").mkdir()
    assert "no C++ here" in command("--check", source, tmp_path / "empty").said
    assert "no C++ here" in command("--check", source, source).said
    assert "is not a folder" in command("--check", source, tmp_path / "absent").said
    copy = shutil.copytree(source, tmp_path / "copy")
    assert "belongs to the registry" in command("--check", source, copy).said
    assert command("--check", source, migrate(repo, "row_reduce")).status == 1
