import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import dense
import edgewise as ew

REDUCERS = ["sum", "mean", "max", "min"]
OPS = ["copy_lhs", "copy_rhs", "add", "sub", "mul", "div"]
SHAPES = [
    ((), ()), ((1,), ()), ((9,), (9,)), ((17,), ()), ((1,), (5,)), ((3, 4), (3, 1)), ((3, 4), (4,)),
    ((3, 4), (1, 1)), ((2, 1), (1, 3)), ((2, 1, 3), (4, 1)), ((2, 3, 2), (1, 3, 1)), ((0,), (1,)),
    ((2, 0), (2, 1)),
]  # fmt: skip
DOT_SHAPES = [
    ((), ()),
    ((1,), (1,)),
    ((19,), (19,)),
    ((3, 4), (4,)),
    ((2, 1, 5), (3, 5)),
    ((2, 0), (2, 0)),
]


def operands(g, op, shapes, targets, dtype, ties=False):
    lhs = dense.features(dense.rows_of(g, targets[0]), *shapes[0], dtype=dtype, ties=ties)
    rhs = dense.features(
        dense.rows_of(g, targets[1]), *shapes[1], dtype=dtype, ties=ties, divisor=op == "div"
    )
    return None if op == "copy_rhs" else lhs, None if op == "copy_lhs" else rhs


@pytest.mark.parametrize("reduce", REDUCERS)
@settings(max_examples=120)
@given(
    dense.graphs(),
    st.sampled_from(OPS),
    st.sampled_from(SHAPES),
    st.sampled_from(dense.DTYPES),
    st.booleans(),
)
def test_gspmm(backend, reduce, g, op, shapes, dtype, ties):
    dense.check(
        lambda x, y: ew.ops.gspmm(g, op, reduce, x, y),
        lambda x, y: dense.reduce(dense.message(g, op, x, y), g.edges()[1], g.num_dst, reduce),
        *operands(g, op, shapes, "ue", dtype, ties),
    )


@settings(max_examples=300)
@given(
    dense.graphs(),
    st.sampled_from([*OPS, "dot"]),
    st.text("uve", min_size=2, max_size=2),
    st.sampled_from(dense.DTYPES),
    st.data(),
)
def test_gsddmm(backend, g, op, targets, dtype, data):
    shapes = data.draw(st.sampled_from(DOT_SHAPES if op == "dot" else SHAPES))
    dense.check(
        lambda x, y: ew.ops.gsddmm(g, op, x, y, *targets),
        lambda x, y: dense.message(g, op, x, y, *targets),
        *operands(g, op, shapes, targets, dtype),
    )


@pytest.mark.parametrize(("op", "reduce"), list(itertools.product(OPS, REDUCERS)))
@pytest.mark.parametrize("shapes", [((2, 2), (2, 1)), ((1,), (2,))])
def test_gspmm_differentiates_twice(op, reduce, shapes):
    g = dense.random_graph(3, 4, 6)
    inputs = operands(g, op, shapes, "ue", torch.float64)
    assert torch.autograd.gradcheck(lambda x, y: ew.ops.gspmm(g, op, reduce, x, y), inputs)
    assert torch.autograd.gradgradcheck(lambda x, y: ew.ops.gspmm(g, op, reduce, x, y), inputs)


@pytest.mark.parametrize("op", [*OPS, "dot"])
@pytest.mark.parametrize("targets", ["uv", "ve", "eu", "vv", "ee"])
def test_gsddmm_differentiates_twice(op, targets):
    g = dense.random_graph(3, 4, 5)
    inputs = operands(g, op, ((2, 2), (2,) if op == "dot" else (2, 1)), targets, torch.float64)
    assert torch.autograd.gradcheck(lambda x, y: ew.ops.gsddmm(g, op, x, y, *targets), inputs)
    assert torch.autograd.gradgradcheck(lambda x, y: ew.ops.gsddmm(g, op, x, y, *targets), inputs)


def test_generated_names():
    g = dense.random_graph(4, 5, 12)
    data = {target: torch.randn(dense.rows_of(g, target), 3) for target in "uve"}
    expected = {f"copy_{t}": ([t], dense.on_edges(g, data[t], t)) for t in "uve"}
    for (a, b), op in itertools.product(itertools.permutations("uve", 2), [*dense.BINARY, "dot"]):
        expected[f"{a}_{op}_{b}"] = [a, b], dense.message(g, op, data[a], data[b], a, b)
    for name, reduce in itertools.product(
        ["copy_u", "copy_e", *(f"u_{op}_e" for op in dense.BINARY)], REDUCERS
    ):
        targets, rows = expected[name]
        expected[f"{name}_{reduce}"] = targets, dense.reduce(rows, g.edges()[1], 5, reduce)
    assert len(expected) == 57
    for name, (targets, want) in expected.items():
        assert name in ew.ops.__all__
        torch.testing.assert_close(getattr(ew.ops, name)(g, *(data[t] for t in targets)), want)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("width", [128, 192, 256, 384])
def test_rows_of_several_panels(width, dtype, backend):
    """With empty rows, short ones, one of several chunks and a hub. Small integers sum exactly."""
    generator = torch.Generator().manual_seed(width)
    dst = torch.arange(8).repeat_interleave(torch.tensor([0, 1, 3, 300, 0, 1100, 128, 2]))
    dst = dst[torch.randperm(len(dst), generator=generator)]
    src = torch.randint(8, dst.shape, generator=generator)
    x, y = torch.randint(-9, 10, (2, 8, width), generator=generator).float()
    g = ew.Graph(src, dst, 8)
    sums, dots = torch.zeros_like(x).index_add_(0, dst, x[src]), (x[src] * y[dst]).sum(1)
    x, y = x.to(dtype), y.to(dtype)
    assert torch.equal(ew.ops.copy_u_sum(g, x), sums.to(dtype))
    assert torch.equal(ew.ops.u_dot_v(g, x, y)[:, 0], dots.to(dtype))


@pytest.mark.parametrize("name", ["copy_u_sum", "copy_u_mean", "copy_u_max", "copy_v"])
def test_an_absent_gradient_stays_absent(name):
    """As zeros it would be 0/0 in the square root."""

    class Stop(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: None)

    x = torch.zeros(2, 3, requires_grad=True)
    Stop.apply(getattr(ew.ops, name)(ew.Graph([0], [1]), x.sqrt())).sum().backward()
    assert x.grad is None
