"""What the command writes, what it takes, and what it refuses."""

import ast
import codecs
import random
import subprocess
import sys
from pathlib import Path

import pytest
from migrating import FOLDERS, attempt, check, command, contents, edit, migrate

HOST = "math/scale_add/op_host/scale_add.cpp"
STRUCTS = "math/scale_add/op_host/scale_add_tiling.h"
ENTRY = "math/scale_add/op_kernel/scale_add.cpp"
KERNEL = "math/scale_add/op_kernel/scale_add_kernel.h"
TILES = "math/tiles/op_kernel/tiles.h"


def test_a_kernel_header_changes_only_in_its_include(repo):
    before = contents(repo)
    written = contents(migrate(repo, "scale_add"))
    assert contents(repo) == before
    expected = before[KERNEL].replace(b"../tiles/tiles.h", b"local_deps.h")
    assert written["op_kernel/scale_add_kernel.h"] == expected


def test_local_deps_has_what_is_used_and_the_licences(repo):
    text = (migrate(repo, "scale_add") / "local_deps.h").read_text()
    for kept in ("Load", "Store", "Smaller", "TILES_BYTES", "tiles authors", "of tile_math"):
        assert kept in text
    for dropped in ("Unwanted", "Nothing calls", "Larger", "kNeverUsed", "TILES_UNUSED_MACRO"):
        assert dropped not in text


def test_a_name_made_by_pasting_is_kept(repo):
    edit(repo / KERNEL, "using namespace", "#define PICK(x) tiles::Lar##x\nusing namespace")
    edit(repo / KERNEL, "uint32_t mine =", "PICK(ger)(1, 2);\nuint32_t mine =")
    assert "Larger" in (migrate(repo, "scale_add") / "local_deps.h").read_text()


def test_a_helper_that_leans_on_the_kernel_stays_where_it_was_included(repo):
    edit(repo / KERNEL, '#include "../', 'constexpr uint32_t kScale = 1;\n#include "../')
    edit(repo / TILES, "(count) * sizeof(T)", "(count) * sizeof(T) * kScale")
    project = migrate(repo, "scale_add")
    assert "Unwanted" not in (project / "deps" / TILES).read_text()
    assert check(repo, "scale_add", project).status == 0


def test_host_helpers_bring_their_definitions_and_no_more(repo):
    text = (migrate(repo, "row_reduce") / "deps/common/src/arithmetic.cpp").read_text()
    assert "CeilDiv" in text
    assert "NobodyCalls" not in text


def test_the_layout_is_the_registrys(repo):
    text = (migrate(repo, "scale_add") / "plain_tiling.h").read_text()
    offsets = {"hasBias": 0, "total": 8, "perCore": 16, "alpha": 20, "starts": 24, "tile": 224}
    for name, offset in offsets.items():
        assert f"offsetof(ScaleAddTiling, {name}) == {offset})" in text
    assert "sizeof(ScaleAddTiling) == 232" in text


def test_each_key_takes_its_own_struct_by_value(repo):
    text = (migrate(repo, "list_sum") / "entries/list_sum.asc").read_text()
    assert text.index("key_10(") < text.index("plain::WholeTiling tiling") < text.index("key_20(")
    assert text.index("key_20(") < text.index("plain::PrefixTiling tiling")


def test_the_report_has_each_change_and_what_is_left(repo):
    (repo / "math/pair/CMakeLists.txt").write_text("# -DNOT_THIS\nadd(--cce-auto-sync=off)\n")
    report = (migrate(repo, "shift").parent / "MIGRATION.md").read_text()
    assert "### op_kernel/shift.h\n\n- line 13: `GET_TILING_DATA` became plain C++" in report
    assert "op_kernel/shift.cpp:3: The tiling data is copied to device memory" in report
    assert "CMakeLists.txt:2: The old build passed `--cce-auto-sync=off`" in report
    assert "NOT_THIS" not in report
    assert "- op_kernel/list_sum.cpp" in report


@pytest.mark.parametrize(
    ("op", "schema"),
    [
        ("scale_add", "(Tensor x, Tensor? bias=None, float alpha=1.5) -> Tensor"),
        ("row_reduce", '(Tensor x, str mode=\\"sum\\") -> Tensor'),
        ("shift", "(Tensor(a0!) x, int[] amounts=[1, 2]) -> ()"),
        ("list_sum", "(Tensor[] x, Tensor prefix) -> Tensor"),
    ],
)
def test_the_schema(op, schema, repo):
    project = migrate(repo, op)
    assert f'def("{op}{schema}")' in (project / "torch_extension.cpp").read_text()
    ast.parse((project.parent / "kernel.py").read_text())
    pytest.importorskip("torch")._C.parse_schema(op + schema.replace("\\", ""))


def test_an_output_with_no_inference_is_the_callers(repo):
    edit(repo / HOST, "this->SetInferShape(ge::InferShape);", "")
    extension = (migrate(repo, "scale_add") / "torch_extension.cpp").read_text()
    assert "(Tensor x, Tensor? bias, Tensor(a2!) y, float alpha=1.5) -> ()" in extension


def test_an_operator_with_no_output_may_write_to_any_input(repo):
    edit(repo / HOST, 'this->Output("y")', 'this->Input("y")')
    extension = (migrate(repo, "scale_add") / "torch_extension.cpp").read_text()
    assert "(Tensor(a0!) x, Tensor(a1!)? bias, Tensor(a2!) y, float alpha=1.5) -> ()" in extension


def test_a_kernel_that_reads_its_key_and_lists_none_serves_only_zero(repo):
    edit(repo / ENTRY, "TILING_KEY_IS(1)", "TILING_KEY_VAR == 1")
    edit(repo / ENTRY, "TILING_KEY_IS(KEY_RAGGED)", "TILING_KEY_VAR == 0")
    entries = (migrate(repo, "scale_add") / "entries/scale_add_fp32.asc").read_text()
    assert "case 0UL:" in entries
    assert "default:" not in entries


def test_the_model_loads_nothing_until_it_is_called(repo, monkeypatch):
    torch = pytest.importorskip("torch")
    out = migrate(repo, "scale_add").parent
    monkeypatch.setattr(torch.ops, "load_library", lambda path: pytest.fail("it was loaded"))
    before, module = contents(out), {"__file__": str(out / "kernel.py")}
    exec((out / "kernel.py").read_text(), module)
    model = module["ModelNew"]()
    assert contents(out) == before
    with pytest.raises(RuntimeError, match=r"libscale_add\.so is not built\. Run: cmake"):
        model(torch.ones(1))


def without(modules, *words):
    script = f"import sys; sys.modules.update(dict.fromkeys({modules}))\n"
    script += "from edgewise import cli; sys.exit(cli.main())"
    return subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)


def test_it_needs_no_pytorch_and_names_a_missing_parser(repo):
    words = "migrate", repo / "math/scale_add", "--out", repo.parent / "out"
    said = without(["torch", "tree_sitter_cpp"], *words).stderr
    assert "needs tree_sitter_cpp: pip install 'edgewise[migrate]'" in said
    assert without(["torch", "numpy"], *words).returncode == 0


COMMENT = "// 每个核处理一块，表示能 TILING_KEY_IS(9)。\n"  # noqa: RUF001


def commented(data, codec):
    return COMMENT.encode(codec) + data


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: codecs.BOM_UTF8 + commented(data, "utf-8").replace(b"\n", b"\r\n"),
        lambda data: commented(data, "gbk"),
        lambda data: commented(commented(data, "gbk"), "utf-8") + b"// \xff\n",
        lambda data: data.rstrip().replace(b"    ", b"\t").replace(b"#include ", b"#  include"),
    ],
    ids=["crlf", "bom", "bom, crlf and chinese", "gbk", "mixed encodings", "tabs, no last newline"],
)
def test_sources_as_people_keep_them(resave, repo, tmp_path):
    plain = contents(migrate(repo, "scale_add", out=tmp_path / "plain"))
    for path in (path for path in repo.rglob("*") if path.suffix in (".h", ".cpp")):
        path.write_bytes(resave(path.read_bytes()))
    project = migrate(repo, "scale_add")
    written = contents(project)
    header = "op_kernel/scale_add_kernel.h"
    assert written[header] == (repo / KERNEL).read_bytes().replace(b"../tiles/tiles", b"local_deps")
    for name in ("plain_tiling.h", "launcher.cpp", "entries/scale_add_fp16.asc"):
        assert written[name] == plain[name]
    host = written["op_host/scale_add.cpp"]
    assert host.count(b"\r\n") in (0, host.count(b"\n"))
    assert check(repo, "scale_add", project).status == 0


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("int x;\n".encode("utf-16"), "scale_add_kernel.h:1: the file is UTF-16"),
        (b"int x;\rint y;\r", "scale_add_kernel.h:1: lines end in a bare carriage return"),
        (b"\n// \xd5\x5c\nint x;\n", "scale_add_kernel.h:2: a GBK comment ends in a byte"),
    ],
)
def test_text_that_compilers_disagree_on_is_refused(data, message, repo):
    (repo / KERNEL).write_bytes(data)
    assert message in attempt(repo, "scale_add").said


BOMB = "".join(f"#define B{i + 1} B{i} B{i} B{i} B{i}\n" for i in range(30))


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        (KERNEL, "../tiles/tiles.h", "../absent/tiles.h", "an included file is not in the tree"),
        (KERNEL, '"../tiles/tiles.h"', "HEADER", "an include is computed by a macro"),
        (KERNEL, "#ifndef SCALE_ADD_KERNEL_H", "#if 1\n#if 1", "directives do not pair up"),
        (KERNEL, "private:", "/* private:", "a comment never ends"),
        (ENTRY, "scale_add_kernel.h", "scale_add.cpp", "include each other"),
        (ENTRY, "#define KEY", "#if FEATURE(3)\n#endif\n#define KEY", "cannot be evaluated"),
        (
            ENTRY,
            "#define KEY",
            "#define TILING_KEY_IS(k) 1\n#define KEY",
            "a registry macro itself",
        ),
        (ENTRY, "TILING_KEY_IS(1)", "TILING_KEY_IS(Pick())", "a tiling key is not a known"),
        (ENTRY, "GM_ADDR bias, ", "", "the entry's parameters do not match"),
        (ENTRY, "GM_ADDR bias", "float* bias", "is not GM_ADDR"),
        (STRUCTS, "MAX_CORES, starts", "Cores(), starts", "length is not a known constant"),
        (STRUCTS, "(float, alpha)", "(Scale, alpha)", "a tiling field is not a number"),
        (STRUCTS, "TILING_DATA_FIELD_DEF(float, alpha)", "int f()", "holds more than fields"),
        (HOST, "SetBlockDim(used)", "SetTilingCond(used)", "only the framework knows"),
        (HOST, "uint64_t ubSize;", "ElewiseBaseTiling base(context);", "with --opbase"),
        (HOST, "uint64_t ubSize;", "tiling.SetDataPtr(0);", "aliased to another buffer"),
        (HOST, "uint64_t ubSize;", "OP_LOGX(1);", "a logging macro is not defined"),
        (HOST, 'Output("y")', 'Output("y").OutputShapeDependOnCompute()', "decides an output's"),
        (HOST, 'Output("y")', 'Output("y").InitValue(1)', "a value other than zero"),
        (HOST, ".Float(1.5f)", ".ListListInt()", "has no PyTorch counterpart"),
        (HOST, "{ge::DT_FLOAT, ge::DT_FLOAT16}", "Types()", "is computed by code"),
        (HOST, 'this->Attr("alpha")', 'if (a) this->Attr("alpha")', "is computed by code"),
    ],
)
def test_a_refusal_names_file_line_and_reason(file, old, new, reason, repo):
    place = edit(repo / file, old, new)
    outcome = attempt(repo, "scale_add")
    assert outcome.status == 1
    assert f"{place}: " in outcome.said
    assert reason in outcome.said
    assert not (repo.parent / "out").exists()


def test_macros_that_never_stop_are_refused(repo, monkeypatch):
    monkeypatch.setattr("edgewise.migrate._preprocess._MAX_EXPANDED", 10_000)
    edit(repo / ENTRY, "#define KEY", f"{BOMB}B30\n#define KEY")
    assert "macros expand without end" in attempt(repo, "scale_add").said


def test_damaged_sources_never_crash_it(repo):
    rng = random.Random(0)
    paths = sorted(path for path in repo.rglob("*") if path.suffix in (".h", ".cpp"))
    for trial in range(150):
        op = rng.choice(list(FOLDERS))
        path = rng.choice([p for p in paths if FOLDERS[op] in p.as_posix()])
        original = path.read_bytes()
        at = rng.randrange(len(original))
        end = at + rng.choice([1, 1, 5, 20, 80, len(original)])
        path.write_bytes(
            original[:at] + rng.choice([b"", b"", b"(", b"}", b",", b";"]) + original[end:]
        )
        out = repo.parent / f"out{trial}"
        outcome = attempt(repo, op, out=out)
        assert out.exists() == (outcome.status == 0)
        assert outcome.status == 0 or str(repo) in outcome.said
        path.write_bytes(original)


def test_the_operator_must_be_named_if_there_are_several(repo):
    out = repo.parent / "out"
    assert "choose one with --op: ListSum, Shift" in command(repo / "math/pair", "--out", out).said
    assert (
        "has no operator Nope; it has ListSum" in command(repo, "--op", "Nope", "--out", out).said
    )
    assert "no operator is defined here" in command(repo / "common", "--out", out).said
    assert "is not a folder" in command(repo / HOST, "--out", out).said
    assert "give SRC --out DIR" in command("--check", repo).said
    assert command(repo, "--op", "RowReduce", "--out", out).status == 0


def test_macros_may_write_the_entrys_signature(repo):
    edit(repo / ENTRY, 'extern "C" __global__ __aicore__ void', "ENTRY void")
    edit(repo / ENTRY, "#define KEY", '#define ENTRY extern "C" __global__ __aicore__\n#define KEY')
    edit(repo / ENTRY, "GM_ADDR bias", "const GM_ADDR bias")
    project = migrate(repo, "scale_add")
    assert "inline __aicore__ void scale_add(" in (project / "op_kernel/scale_add.cpp").read_text()
    assert check(repo, "scale_add", project).status == 0

    reduce = repo / "math/row_reduce/op_kernel/row_reduce.cpp"
    edit(
        reduce,
        "template <int kMode, bool kSplit>",
        "#define P int kMode, bool kSplit\ntemplate <P>",
    )
    project = migrate(repo, "row_reduce", out=repo.parent / "reduce")
    assert "::row_reduce<20, 1>(" in (project / "entries/row_reduce.asc").read_text()


def test_a_stand_in_for_a_registry_macro_goes(repo):
    lines = "#ifndef GET_TILING_DATA\n#define GET_TILING_DATA(a, b) Mock a\n#endif\n"
    edit(repo / ENTRY, "#define KEY", f"{lines}#define KEY")
    project = migrate(repo, "scale_add")
    assert "#if 0\n\n#endif\n" in (project / "op_kernel/scale_add.cpp").read_text()
    assert check(repo, "scale_add", project).status == 0


def test_a_loop_over_names_may_declare_the_tensors(repo):
    plain = contents(migrate(repo, "scale_add", out=repo.parent / "plain"))
    loop = 'static const char* names[] = {"y"}; for (auto name : names) { this->Output(name)'
    edit(repo / HOST, 'this->Output("y")', loop)
    edit(repo / HOST, 'this->Attr("alpha")', '} this->Attr("alpha")')
    assert contents(migrate(repo, "scale_add"))["launcher.cpp"] == plain["launcher.cpp"]


def test_an_included_file_is_checked_whatever_its_suffix(repo):
    (repo / KERNEL).rename((repo / KERNEL).with_suffix(".inl"))
    edit(repo / ENTRY, "kernel.h", "kernel.inl")
    project = migrate(repo, "scale_add")
    assert check(repo, "scale_add", project).status == 0
    place = edit(project / "op_kernel/scale_add_kernel.inl", "mine - at", "mine")
    assert place in check(repo, "scale_add", project).said


def test_no_file_of_the_operators_is_lost_to_one_of_ours(repo):
    (repo / "math/scale_add/launcher.h").write_text("constexpr int kMine = 1;\n")
    edit(repo / ENTRY, "#define KEY", '#include "../launcher.h"\n#define KEY')
    assert "launcher.h:1: a file has the name of one" in attempt(repo, "scale_add").said


def test_the_sdks_templates_need_their_source(repo):
    words = repo / "math/negate", "--out", repo.parent / "out"
    assert "negate.cpp:7: the operator is built on the SDK's templates" in command(*words).said
    assert "is not the source of opbase" in command(*words, "--opbase", repo).said


def test_each_chip_gets_its_own_kernel_and_types(repo):
    special = """OpAICoreConfig other;
        for_all(other, {ge::DT_FLOAT16, ge::DT_FLOAT16});
        other.ExtendCfgInfo("opFile.value", "scale_add_new");
        this->AICore().AddConfig("ascend950", other); }
    void for_all(OpAICoreConfig& config, std::vector<ge::DataType> types) {
        config.Input("x").DataType(types); config.Input("bias").DataType(types);
        config.Output("y").DataType(types);"""
    assert "not configured for ascend950" in attempt(repo, "scale_add", "--soc", "ascend950").said
    edit(repo / HOST, 'AddConfig("ascend910b");', f'AddConfig("ascend910b");\n{special}')
    new = repo / "math/scale_add/op_kernel/scale_add_new.cpp"
    older = '#if __CCE_AICORE__ == 220\n#include "../absent/old.h"\n#endif\n'
    new.write_text(older + (repo / ENTRY).read_text())
    project = migrate(repo, "scale_add", "--soc", "ascend950")
    assert [path.name for path in project.glob("entries/*")] == ["scale_add_fp16.asc"]
    assert '#error "old.h was left behind' in (project / "op_kernel" / new.name).read_text()
    assert "dav-3510" in (project / "CMakeLists.txt").read_text()
    assert check(repo, "scale_add", project, "--soc", "ascend950").status == 0


def test_computed_types_are_read_from_the_builds_own_list(repo):
    edit(repo / HOST, "{ge::DT_FLOAT, ge::DT_FLOAT16}", "Types()")
    listed = repo / "math/scale_add/op_host/config/ascend910b/scale_add_binary.json"
    listed.parent.mkdir(parents=True)
    cell = '{"dtype": "float32", "format": "ND"}'
    listed.write_text(f'{{"op_list": [{{"inputs": [{cell}, {cell}], "outputs": [{cell}]}}]}}')
    assert [p.name for p in migrate(repo, "scale_add").glob("entries/*")] == ["scale_add_fp32.asc"]


def test_a_barrier_across_cores_gets_the_launch_that_it_needs(repo):
    edit(repo / KERNEL, "uint32_t mine =", "SyncAll();\nuint32_t mine =")
    entries = (migrate(repo, "scale_add") / "entries/scale_add_fp32.asc").read_text()
    assert entries.count("__schedmode__(1) __global__ __mix__(0, 1) void") == 2


def test_nothing_is_written_in_the_source_or_over_a_file(repo, tmp_path):
    before = contents(repo)
    (tmp_path / "link").symlink_to(repo / "math/scale_add")
    for inside in (repo / "math/scale_add/new", tmp_path / "link"):
        assert "is never written to" in attempt(repo, "scale_add", out=inside).said
    assert contents(repo) == before
    out = tmp_path / "out"
    out.mkdir()
    (out / "kernel.py").write_text("mine")
    assert "kernel.py exists" in attempt(repo, "scale_add").said
    assert contents(out) == {"kernel.py": b"mine"}
    (out / "kernel.py").rename(out / "notes.txt")
    assert contents(migrate(repo, "scale_add").parent)["notes.txt"] == b"mine"


def test_a_failed_write_leaves_nothing(repo, monkeypatch):
    opened = Path.open

    def full_disk(path, *arguments, **options):
        if path.name == "kernel.py":
            raise OSError("No space left on device")
        return opened(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", full_disk)
    assert "No space left" in attempt(repo, "scale_add").said
    assert not (repo.parent / "out").exists()


@pytest.mark.parametrize(("call", "name"), [("mkdir", "entries"), ("open", "kernel.py")])
def test_ctrl_c_as_something_is_made_leaves_nothing(call, name, repo, monkeypatch):
    original = getattr(Path, call)

    def interrupted(path, *arguments, **options):
        if path.name != name:
            return original(path, *arguments, **options)
        if file := original(path, *arguments, **options):
            file.close()
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, call, interrupted)
    assert attempt(repo, "scale_add") == (130, "\nedgewise: interrupted\n")
    assert not (repo.parent / "out").exists()


def test_a_file_that_appears_meanwhile_is_kept(repo, monkeypatch):
    monkeypatch.setattr("edgewise.migrate._project.check_destination", lambda *_: None)
    (out := repo.parent / "out").mkdir()
    (out / "kernel.py").write_text("mine")
    assert attempt(repo, "scale_add").status == 1
    assert [path.read_text() for path in out.iterdir()] == ["mine"]
