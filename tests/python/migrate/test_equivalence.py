"""Our operators, built before and after migration, and run on the emulator."""

import functools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import DRIVERS, Builder, Call, Recipe, run
from migrating import DATA, FOLDERS, check, edit, migrate

REPO = DATA / "repo"
RECIPES = {
    "scale_add": Recipe("ScaleAdd", 3, [0, 1], {1: "", 2: ""}, "scale_add_tiling.h"),
    "row_reduce": Recipe(
        "RowReduce", 2, [0], {0: "<10, 0>", 1: "<20, 0>", 16: "<10, 1>", 17: "<20, 1>"}
    ),
    "shift": Recipe("Shift", 2, [0, 3], {3: "", 4: ""}, "pair_tiling.h"),
    "list_sum": Recipe("ListSum", 3, [0], {10: "", 20: ""}, "pair_tiling.h", True, True),
    "negate": Recipe("Negate", 2, [0], {0: "<false>", 1: "<true>"}),
}
CALLS = 100


def whole(rng, shape, dtype=np.float32):
    """Small whole numbers, so that NumPy's answer is exact in any order of addition."""
    return rng.integers(-8, 9, shape).astype(dtype)


def chip(rng):
    return int(rng.choice([1, 7, 40, 48])), int(rng.choice([1 << 10, 8 << 10, 192 << 10]))


def scale_add(rng):
    shape = [int(2 ** rng.uniform(0, 4.5)) for _ in range(rng.integers(0, 4))]
    dtype = rng.choice([np.float32, np.float16])
    x, bias = whole(rng, shape, dtype), whole(rng, shape, dtype)
    biased = bool(rng.integers(2))
    expected = x * dtype(0.5) + bias if biased else x * dtype(0.5)
    return Call([[x], [bias] * biased], (0.5,), *chip(rng)), expected


def row_reduce(rng):
    x = whole(rng, (int(2 ** rng.uniform(0, 7)), int(2 ** rng.uniform(0, 10))))
    mode = str(rng.choice(["sum", "max"]))
    return Call([[x]], (mode,), *chip(rng)), getattr(x, mode)(axis=1)


def shift(rng):
    x = whole(rng, rng.integers(1, 9, rng.integers(1, 4)), rng.choice([np.float32, np.int32]))
    amounts = rng.integers(-9, 10, rng.integers(0, 4)).tolist()
    return Call([[x]], (amounts,)), x + sum(amounts)


def list_sum(rng):
    count, prefix = rng.integers(1, 60, 2)
    xs = [whole(rng, count) for _ in range(rng.integers(1, 6))]
    return Call([xs, [np.array([prefix])]]), np.where(np.arange(count) < prefix, sum(xs), 0)


def negate(rng):
    x = whole(rng, (rng.choice([1, 3, 16]), rng.integers(1, 100)))
    return Call([[x]], (), *chip(rng)), -x


@pytest.fixture(scope="module")
def builder(toolchain):
    return Builder(toolchain)


@pytest.fixture(scope="module")
def migrated(builder, tmp_path_factory):
    @functools.cache
    def program(op):
        project = migrate(REPO, op, out=tmp_path_factory.mktemp(op))
        assert check(REPO, op, project).status == 0
        return builder.after(project, op)

    return program


@pytest.mark.parametrize("case", [scale_add, row_reduce, shift, list_sum, negate])
def test_same_tiling_keys_and_outputs(case, builder, migrated):
    op, rng = case.__name__, np.random.default_rng(0)
    recipe = RECIPES[op]
    calls, answers = zip(*(case(rng) for _ in range(CALLS)), strict=True)
    with ThreadPoolExecutor() as pool:
        original = pool.submit(builder.before, REPO, REPO / FOLDERS[op], op, recipe)
        after = run(migrated(op), calls)
    before = run(original.result(), calls)
    assert [reply for reply in before + after if isinstance(reply, str)] == []
    for old, new, answer in zip(before, after, answers, strict=True):
        assert new[:4] == old[:4]
        assert (new.output.dtype, new.output.shape) == (old.output.dtype, old.output.shape)
        assert new.output.tobytes() == old.output.tobytes()
        np.testing.assert_array_equal(new.output, answer)
    reached = {(reply.output.dtype, reply.key) for reply in after}
    assert len(reached) == len(recipe.dtypes) * len(recipe.keys)


ONES = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("op", "call", "message"),
    [
        (
            "row_reduce",
            Call([[ONES[0]]], ("sum",)),
            "inference failed\n  x has 1 dimensions, not 2",
        ),
        ("row_reduce", Call([[ONES]], ("mean",)), "RowReduce: tiling failed\n  no mode mean"),
        ("row_reduce", Call([[ONES.astype(np.int32)]], ("sum",)), "data types is not supported"),
        ("row_reduce", Call([[ONES]], (1.0,)), "mode has the wrong type"),
        ("row_reduce", Call([[ONES]]), "one item for each input, output and attribute"),
        ("row_reduce", Call([[]], ("sum",)), "x cannot be 0 tensors"),
        ("scale_add", Call([[ONES], [ONES.astype(np.float16)]], (1.0,)), "is not supported"),
        ("scale_add", Call([[ONES.reshape([2, 3] + [1] * 24)], []], (1.0,)), "many dimensions"),
    ],
)
def test_the_launcher_says_what_is_wrong_with_a_call(op, call, message, migrated):
    assert message in run(migrated(op), [call])[0]


def test_a_key_with_no_entry_is_an_error(repo, builder):
    edit(repo / "math/pair/op_host/pair.cpp", "tiling, 10)", "tiling, 11)")
    program = builder.after(migrate(repo, "list_sum"), "list_sum")
    reply = run(program, [Call([[ONES], [np.array([99])]])])
    assert reply == ["ListSum: the kernel has no entry for tiling key 11"]


TORCH_SCRIPT = """
import sys, torch
sys.modules["torch_npu"] = torch
sys.path.insert(0, sys.argv[1])
from kernel import ModelNew

model = ModelNew()
x = torch.empty(5, 7, dtype=torch.float16, device="meta")
y = model(x)
assert (y.shape, y.dtype, y.device) == (x.shape, x.dtype, x.device)
wrong = [((x.long(),), "not supported"), ((x, torch.ones(5, 7)), "bias is on cpu")]
for arguments, message in wrong:
    try:
        model(*arguments)
    except RuntimeError as error:
        assert message in str(error), error
    else:
        raise AssertionError(message)

across = torch.ops.mock.across
x, bias = torch.arange(35.0).reshape(5, 7), torch.ones(5, 7)
assert torch.equal(across(model(across(x))), 1.5 * x)
assert torch.equal(across(model(across(x.half()), across(bias.half()), 2.0)), 2 * x.half() + 1)
assert model(across(x[:0])).shape == (0, 7)

written = across(bias)
assert torch.ops.npu.shift(across(x), written, [3, 4]) is None
assert torch.equal(across(written), x + 7)

internal = torch.ops.mock.internal
assert torch.equal(across(model(internal(across(x)))), 1.5 * x)
written = internal(across(bias))
torch.ops.npu.shift(internal(across(x)), written, [3, 4])
assert torch.equal(across(torch.ops.mock.reversed(written)), x + 7)
"""


@pytest.mark.slow
def test_the_extension_infers_and_launches(repo, builder):
    """Compiled against PyTorch's own headers, with the emulator for its device."""
    torch = pytest.importorskip("torch")
    if not torch._C._GLIBCXX_USE_CXX11_ABI:
        pytest.skip("this PyTorch has the old C++ ABI, and the emulator is built with the new")
    home = Path(torch.__file__).parent
    project = migrate(repo, "scale_add")
    edit(repo / "math/pair/op_host/pair.cpp", 'Output("x")', 'Input("y")')
    no_output = migrate(repo, "shift", out=repo.parent / "shift")
    # One unit for both, because PyTorch's headers are most of the cost.
    text = f'#include "torch_npu/device.hpp"\n{(project / "torch_extension.cpp").read_text()}'
    text += "const direct::Operator &shift_operator();\n"
    text += (no_output / "torch_extension.cpp").read_text()
    flags = f"-I{project}", f"-I{DRIVERS}", f"-I{home / 'include'}", "-std=c++20"
    with ThreadPoolExecutor() as pool:
        extension = pool.submit(builder.tools.host, builder.tools.write(".cpp", text), *flags)
        parts = dict.fromkeys(builder.parts_after(project) + builder.parts_after(no_output))
    libraries = builder.tools.emulator, f"-L{home / 'lib'}", "-lc10", "-ltorch_cpu"
    (project / "build").mkdir()
    library = builder.tools.shared(extension.result(), *parts, *libraries)
    library.rename(project / "build" / "libscale_add.so")
    subprocess.run([sys.executable, "-c", TORCH_SCRIPT, project.parent], check=True)
