"""Each of the emulator's rules catches a kernel that breaks it."""

import subprocess

import numpy as np
import pytest
from toolchain import BuildError

FETCH = "auto t = in.AllocTensor<float>(); DataCopy(t, x, 64); in.EnQue(t); t = in.DeQue<float>();"
SEND = "out.EnQue(r); r = out.DeQue<float>(); DataCopy(y, r, 64); out.FreeTensor(r);"
RESULT = "auto r = out.AllocTensor<float>();"
PADDED = "auto t = in.AllocTensor<float>(); DataCopyPad(t, x, {%s}, {%s});"
HANDED = "in.EnQue(t); t = in.DeQue<float>();"
DONE = "in.FreeTensor(t);"

# x holds 0, 1, 2, ...; y is new; `in` and `out` each have two buffers of 64 floats, and depth 1.
WRONG = [
    ("capacity", "TBuf<> b; pipe.InitBuffer(b, (184 << 10) - 1024 - 256 + 1);"),
    ("capacity", "TQue<TPosition::VECIN, 1> q; pipe.InitBuffer(q, 7, 32);"),
    ("capacity", "TBuf<> b; for (int i = 0; i < 60; i++) pipe.InitBuffer(b, 32);"),
    ("bounds", "Duplicate(s, 1.0f, 65);"),
    ("bounds", "s.SetValue(64, 1.0f);"),
    ("bounds", "DataCopy(s, x[8], 64);"),
    ("bounds", "y.SetValue(64, 1.0f);"),
    ("alignment", "Duplicate(s[4], 1.0f, 8);"),
    ("alignment", "DataCopy(s[1], x, 8);"),
    ("copy", PADDED % ("4096, 4, 0, 0, 0", "")),
    ("copy", PADDED % ("1, 2097152, 0, 0, 0", "")),
    ("copy", PADDED % ("1, 6, 0, 0, 0", "")),
    ("copy", PADDED % ("1, 4, 0, 0, 0", "true, 0, 9, 0")),
    ("overlap", "Duplicate(s, 1.0f, 64); Adds(s[8], s, 1.0f, 16);"),
    ("uninitialised", "s.GetValue(0);"),
    ("uninitialised", "y.GetValue(0);"),
    ("uninitialised", f"{RESULT} Adds(r, s, 1.0f, 64); {SEND}"),
    ("uninitialised", "DataCopy(s, x, 15); s.GetValue(8);"),  # the count was rounded down
    ("uninitialised", PADDED % ("1, 12, 0, 0, 0", "true, 0, 0, 0") + "t.GetValue(3);"),
    ("uninitialised", f"{FETCH} {DONE} in.AllocTensor<float>().GetValue(0);"),
    ("uninitialised", "Duplicate(s, 1.0f, 8); " + RESULT + "ReduceSum(r, s, r, 9); r.GetValue(0);"),
    ("queue", "for (int i = 0; i < 3; i++) in.AllocTensor<float>();"),
    ("queue", "for (int i = 0; i < 2; i++) in.EnQue(in.AllocTensor<float>());"),
    ("queue", "in.DeQue<float>();"),
    ("queue", "out.EnQue(in.AllocTensor<float>());"),
    ("queue", "auto t = in.AllocTensor<float>(); in.EnQue(t); DataCopy(t, x, 8);"),
    (
        "queue",
        f"{FETCH} {DONE} auto u = in.AllocTensor<float>(); t.SetValue(0, 1); in.FreeTensor(u);",
    ),
    ("queue", FETCH),
    ("queue", "TQue<TPosition::VECIN, 1> q; q.AllocTensor<float>();"),
    ("pipeline", "DataCopy(s, x, 64); Adds(s, s, 1.0f, 64);"),
    ("pipeline", f"{RESULT} Duplicate(r, 1.0f, 64); DataCopy(y, r, 64);"),
    ("pipeline", f"{FETCH} DataCopy(y, t, 64);"),
    ("pipeline", "DataCopy(s, x, 64); PipeBarrier<PIPE_V>(); Adds(s, s, 1.0f, 64);"),
    ("cache line", "y.SetValue(15 * GetBlockIdx(), 1.0f);"),
]

X = np.arange(64, dtype=np.float32)
RIGHT = [
    (f"{FETCH} {RESULT} Mul(r, t, t, 64); Sub(r, r, t, 64); {DONE} {SEND}", X * X - X),
    (f"{FETCH} {RESULT} Duplicate(s, 8.0f, 64); Min(r, t, s, 64); {DONE} {SEND}", X.clip(0, 8)),
    (
        f"{FETCH} {RESULT} Duplicate(s, 8.0f, 64); Max(r, t, s, 64); Div(r, r, s, 64);"
        f"{DONE} {SEND}",
        X.clip(8) / 8,
    ),
    (f"{FETCH} {RESULT} Exp(r, t, 64); {DONE} {SEND}", np.exp(X)),
    # Halves, from subnormal to too large.
    (
        f"{FETCH} {RESULT} Muls(t, t, 0.5f, 64); Adds(t, t, -18.0f, 64); Exp(t, t, 64);"
        "auto h = s.ReinterpretCast<half>(); Cast(h, t, RoundMode::CAST_RINT, 64);"
        f"Cast(r, h, RoundMode::CAST_NONE, 64); {DONE} {SEND}",
        np.where(X < 59, np.exp(X / 2 - 18).clip(0, 6e4).astype(np.float16), np.inf),
    ),
    # Eight blocks of three floats, a float apart, each padded with -1.
    (
        PADDED % ("8, 12, 4, 0, 0", "true, 1, 4, -1")
        + f"{HANDED} {RESULT} Adds(r, t, 0.0f, 64); {DONE} {SEND}",
        np.pad(X[:32].reshape(8, 4)[:, :3], ((0, 0), (1, 4)), constant_values=-1).ravel(),
    ),
    # At every limit, and computing on padding that is never used.
    (
        "TQue<TPosition::VECIN, 1> q; pipe.InitBuffer(q, 6, 32); TBuf<> b;"
        "for (int i = 0; i < 52; i++) pipe.InitBuffer(b, 32);"
        "pipe.InitBuffer(b, (184 << 10) - 1280 - 58 * 32); Adds(s, s, 1.0f, 64);"
        "PipeBarrier<PIPE_ALL>(); DataCopy(s, x, 64); PipeBarrier<PIPE_ALL>(); DataCopy(y, s, 64);",
        X,
    ),
    ("for (int i = 0; i < 32; i++) y.SetValue(32 * GetBlockIdx() + i, GetBlockNum());", X * 0 + 2),
]

PROGRAM = """
#include <cstdio>
#include "acl/acl_rt.h"
#include "emulator/fault.hpp"
#include "kernel_operator.h"
using namespace AscendC;

__global__ __aicore__ void kernel(GM_ADDR from, GM_ADDR to, int which) {
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in;
    TQue<TPosition::VECOUT, 1> out;
    TBuf<> scratch;
    pipe.InitBuffer(in, 2, 256), pipe.InitBuffer(out, 2, 256), pipe.InitBuffer(scratch, 256);
    LocalTensor<float> s = scratch.Get<float>();
    GlobalTensor<float> x, y;
    x.SetGlobalBuffer((__gm__ float *)from), y.SetGlobalBuffer((__gm__ float *)to);
    switch (which) { %s }
}

int main() {
    for (int which = 0; which < %d; which++) try {
        float values[64];
        for (int i = 0; i < 64; i++) values[i] = i;
        GM_ADDR x = emulator::Allocate(256);
        GM_ADDR y = emulator::Allocate(256);
        aclrtMemcpy(x, 256, values, 256, ACL_MEMCPY_HOST_TO_DEVICE);
        kernel<<<which == 0 ? 0 : 2, nullptr, nullptr>>>(x, y, which);
        aclrtMemcpy(values, 256, y, 256, ACL_MEMCPY_DEVICE_TO_HOST);
        for (float value : values) std::printf("%%.9g ", value);
        std::puts("");
    } catch (const emulator::Fault &fault) {
        std::puts(fault.what());
    }
}
"""
NO_BLOCKS, NO_OUTPUT = "/* launched on no blocks */", "/* writes nothing */"


@pytest.fixture(scope="module")
def outcomes(toolchain):
    bodies = [NO_BLOCKS, NO_OUTPUT, *(body for _, body in WRONG), *(body for body, _ in RIGHT)]
    cases = "".join(f"case {i}: {{ {body} break; }}\n" for i, body in enumerate(bodies))
    program = toolchain.program([toolchain.device(PROGRAM % (cases, len(bodies)))])
    lines = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    return dict(zip(bodies, lines.splitlines(), strict=True))


@pytest.mark.parametrize(("rule", "body"), [*WRONG, ("launch", NO_BLOCKS)])
def test_a_wrong_kernel_is_caught(rule, body, outcomes):
    assert outcomes[body].startswith(f"{rule}: ")
    assert "the host" not in outcomes[body]  # by the mistake itself, not by the missing output


def test_an_output_that_was_never_written_cannot_be_read(outcomes):
    assert outcomes[NO_OUTPUT].startswith("uninitialised: the host")


@pytest.mark.parametrize(("body", "expected"), RIGHT, ids=range(len(RIGHT)))
def test_a_right_kernel_runs(body, expected, outcomes):
    found = np.array(outcomes[body].split(), np.float32)
    np.testing.assert_allclose(found, expected.astype(np.float32), rtol=1e-6)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("void f(LocalTensor<int32_t> t) { Exp(t, t, 8); }", "lacks this type"),
        ("void f(LocalTensor<double> t) { Add(t, t, t, 8); }", "lacks this type"),
        ("MicroAPI::RegTensor<float> r;", "MicroAPI"),
    ],
)
def test_what_the_chip_lacks_does_not_compile(code, message, toolchain):
    with pytest.raises(BuildError, match=message):
        toolchain.host_pass(f'#include "kernel_operator.h"\nusing namespace AscendC;\n{code}')
