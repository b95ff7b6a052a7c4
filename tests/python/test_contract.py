"""The rules of docs/contract.md that the property tests do not reach, with their values."""

import re

import pytest
import torch

import dense
import edgewise as ew
from edgewise import ops

INF, NAN = torch.inf, torch.nan


def bundle(edges):
    return ew.Graph([0] * edges, [1] * edges)


def leaf(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def same(got, want):
    torch.testing.assert_close(
        got, torch.tensor(want, dtype=got.dtype), rtol=0, atol=0, equal_nan=True
    )


@pytest.mark.parametrize("dtype", dense.DTYPES)
def test_counts_and_sums_are_wide(backend, dtype):
    same(ops.copy_u_sum(bundle(4096), torch.ones(2, dtype=dtype)), [0, 4096])
    same(ops.edge_softmax(bundle(512), torch.ones(512, dtype=dtype)).unique(), [1 / 512])
    x, many = leaf([3, 0], dtype), 70000  # more than the largest float16
    out = ops.copy_u_mean(bundle(many), x)
    same(out, [0, 3])
    (grad,) = torch.autograd.grad(out.sum(), x)
    torch.testing.assert_close(grad, torch.tensor([1, 0], dtype=dtype))
    rows = torch.ones(many, dtype=dtype, requires_grad=True)
    for out in (
        ops.scatter(rows, torch.zeros(many, dtype=torch.int32), 1, "mean"),
        ops.segment_reduce(torch.tensor([many]), rows, "mean"),
    ):
        same(out, [1])
        same(torch.autograd.grad(out, rows, out.detach() * 4096)[0].unique(), [4096 / many])


@pytest.mark.parametrize(
    ("logits", "weights"),
    [
        ([1000, 1000], [0.5, 0.5]),
        ([-1e9, -1e9], [0.5, 0.5]),
        ([-INF, -INF], [0, 0]),
        ([-INF, 3], [0, 1]),
        ([INF, 3], [NAN, NAN]),
        ([NAN, -INF], [NAN, NAN]),
    ],
)
def test_extreme_logits(backend, logits, weights):
    logits = leaf(logits)
    same(ops.edge_softmax(bundle(2), logits), weights)
    same(ops.segment_softmax(torch.tensor([2]), logits), weights)
    g, value = ew.Graph([0, 1], [0, 0], num_src=2, num_dst=1), leaf([[[1.0]], [[1.0]]])
    out = ops.gat_attention(g, logits[:, None], torch.zeros(1, 1), value)
    same(out.flatten(), [sum(weights)])
    by_value, by_logits = torch.autograd.grad(out.sum(), (value, logits))
    same(by_value.flatten(), weights)
    same(by_logits, [0 * w for w in weights])


@pytest.mark.parametrize("degree", [2, 3, 2500])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_attention_over_the_largest_values_is_finite(backend, dtype, degree):
    large = 1.5e308 if dtype is torch.float64 else 3e38
    g = ew.Graph([0] * degree + [1], [0] * degree + [1])
    value = torch.tensor([[[large, -1, 0]], [[1, 2, 3]]], dtype=dtype, requires_grad=True)
    terms, keys = leaf([[0.5], [0.5]], dtype), leaf([[[0.5]], [[0.5]]], dtype)
    for out in (
        ops.gat_attention(g, terms, terms, value),
        ops.gatv2_attention(g, keys, keys, keys[0], value),
        ops.dot_attention(g, keys, keys, value),
    ):
        torch.testing.assert_close(out, value, rtol=max(torch.finfo(dtype).eps, 1e-5), atol=0)
        grads = torch.autograd.grad(out.sum(), (value, terms, keys), materialize_grads=True)
        assert all(grad.isfinite().all() for grad in grads)


@pytest.mark.parametrize(
    ("dividend", "divisor", "grad"), [(3e38, 1e19, 2), (3e38, 4, 8), (1e-30, 1e-30, 1e-20)]
)
def test_a_quotients_gradient_stays_in_range(backend, dividend, divisor, grad):
    g, slope = ew.Graph([0, 0], [0, 1]), -grad * dividend / divisor**2
    a = torch.tensor([[dividend, 0], [0, 0]])
    for quotient, shape, want in (
        (ops.u_div_e_sum, (2, 1), [[slope], [slope]]),
        (ops.u_div_e_max, (2, 2), [[slope, 0], [slope, 0]]),
        (ops.u_div_v, (2, 2), [[slope, 0], [slope, 0]]),
        (ops.e_div_v, (2,), [slope, 0]),
    ):
        b = torch.full(shape, float(divisor), requires_grad=True)
        out = quotient(g, a, b)
        (got,) = torch.autograd.grad(out, b, torch.full_like(out, grad))
        torch.testing.assert_close(got, torch.tensor(want), rtol=1e-5, atol=0)


def test_small_cases(backend):
    same(ops.copy_u_sum(bundle(5), torch.ones(2)), [0, 5])
    same(ops.copy_u_max(bundle(1), torch.tensor([-3.0, 7])), [0, -3])
    same(ops.copy_u_mean(ew.Graph([], [], 2), torch.ones(2)), [0, 0])
    same(
        ops.copy_u_sum(ew.Graph([0, 1, 1], [0, 0, 1]), torch.tensor([[1.0, 2], [3, 4]]).T),
        [[3, 7], [2, 4]],
    )
    values = leaf([1, 2])
    out = ops.segment_reduce(torch.tensor([2, 0]), values)
    same(out, [3, 0])
    same(torch.autograd.grad(out.sum(), values)[0], [1, 1])


def test_gradients_of_small_cases(backend):
    g, w = ew.Graph([0, 1], [2, 2]), leaf([1, 1])
    out = ops.u_mul_e_max(g, torch.tensor([2.0, 3, 0]), w).sum()
    for _ in range(2):
        same(torch.autograd.grad(out, w, retain_graph=True)[0], [0, 3])
    same(torch.autograd.grad(ops.copy_e_min(g, w).sum(), w)[0], [1, 0])
    hessian = torch.autograd.functional.hessian(
        lambda x: ops.copy_u_sum(g, x)[2] ** 2, torch.ones(3)
    )
    same(hessian, [[2, 2, 0], [2, 2, 0], [0, 0, 0]])


def test_a_node_without_edges_divides_nothing(backend):
    divisor = leaf([0, 2])
    ops.e_div_v(bundle(1), torch.ones(1), divisor).sum().backward()
    same(divisor.grad, [0, -0.25])


def test_infinities_and_nan_get_through(backend):
    rows = torch.tensor([[INF, -INF, 1, -INF], [1, -INF, NAN, INF]])
    same(ops.copy_e_sum(bundle(2), rows)[1], [INF, -INF, NAN, NAN])
    same(ops.copy_e_max(bundle(2), rows)[1], [INF, -INF, NAN, INF])
    same(ops.copy_e_min(bundle(2), rows)[1], [1, -INF, NAN, -INF])


def test_odd_tensors():
    g, x = ew.Graph([0, 1], [1, 0]), torch.tensor([1.0, 2])
    misaligned = torch.frombuffer(bytearray(9), dtype=torch.float32, offset=1).copy_(x)
    same(ops.copy_u_sum(g, misaligned), [2, 1])
    same(ops.copy_u_sum(g, torch.complex(x, x).conj().imag), [-2, -1])
    same(ops.copy_u_sum(g, torch.ones(()).expand(2, 3)), [[1] * 3] * 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_same_bits_at_any_thread_count_and_row_order(threads, dtype):
    nodes = 9000
    src = torch.randint(nodes, (60000,))
    dst = src % 300 + 300 * torch.randint(30, src.shape)
    src[:3000], dst[-3000:] = 0, 1
    x, y = (torch.randn(nodes, 4, 16, dtype=dtype, requires_grad=True) for _ in range(2))
    w = torch.randn(len(src), 4, 1, dtype=dtype, requires_grad=True)

    def everything(g):
        torch.manual_seed(1)
        outs = [
            ops.u_mul_e_mean(g, x, w),
            ops.u_add_e_max(g, x, w),
            ops.u_dot_v(g, x, y),
            ops.edge_softmax(g, w),
            ops.gat_attention(g, x[..., 0], y[..., 0], x, dropout=0.5),
            ops.gatv2_attention(g, x, y, y[0]),
            ops.dot_attention(g, x, y, x),
            ops.scatter(w, dst, nodes),
            ops.gather(x, src),
        ]
        return [*outs, *torch.autograd.grad(outs, (x, y, w), [out.detach() for out in outs])]

    threads(1)
    first = everything(ew.Graph(src, dst))
    for count, reorder in [(2, False), (5, True)]:
        threads(count)
        again = everything(ew.Graph(src, dst).prepare(reorder=reorder))
        assert all(map(torch.equal, first, again))


def test_autocast_promotes_mixed_inputs(backend):
    g, x, w = dense.random_graph(4, 4, 9), torch.randn(4, 2, 3).bfloat16(), torch.randn(9, 2, 1)
    el = torch.randn(4, 2)
    with pytest.raises(TypeError, match="rhs must be bfloat16, as lhs is, got float32"):
        ops.u_mul_e_sum(g, x, w)
    with torch.autocast("cpu", torch.bfloat16):
        results = ops.u_mul_e_sum(g, x, w), ops.gat_attention(g, el, el, x), ops.copy_u_sum(g, x)
    expected = (
        ops.u_mul_e_sum(g, x.float(), w),
        ops.gat_attention(g, el, el, x.float()),
        ops.copy_u_sum(g, x),
    )
    torch.testing.assert_close(results, expected, rtol=0, atol=0)


G, X, E = ew.Graph([0, 1, 2], [1, 1, 0]), torch.ones(3, 2), torch.ones(3, 2, 4)
IDS = torch.tensor([0, 1, 5])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ops.copy_u_sum(G, X[:2]), ValueError, r"lhs must have 3 rows.*got shape \[2, 2\]"),
        (lambda: ops.copy_u_sum(G, X.long()), TypeError, "lhs must be float32.*got int64"),
        (lambda: ops.copy_u_sum(G, X.bool()), TypeError, "lhs must be float32.*got torch.bool"),
        (
            lambda: ops.copy_u_sum(G, X.numpy()),
            TypeError,
            "lhs must be a torch.Tensor, got.*ndarray",
        ),
        (
            lambda: ops.copy_u_sum(G, torch.ones(())),
            ValueError,
            "lhs must have 1 to 8 dimensions, got 0",
        ),
        (lambda: ops.u_mul_e_sum(G, X, E), ValueError, r"must broadcast.*\[3, 2\] and \[3, 2, 4\]"),
        (lambda: ops.u_mul_e_sum(G, X, None), ValueError, "rhs must be a tensor"),
        (lambda: ops.u_dot_v(G, X, E), ValueError, "same last dimension"),
        (lambda: ops.gspmm(G, "dot", "sum", X, X), ValueError, "op must be one of.*got 'dot'"),
        (
            lambda: ops.gspmm(G, "mul", "prod", X, X),
            ValueError,
            "reduce must be one of.*got 'prod'",
        ),
        (lambda: ops.gsddmm(G, "add", X, X, "w"), ValueError, "lhs_target must be one of"),
        (lambda: ops.edge_softmax(G, X, norm_by="e"), ValueError, "norm_by must be 'src' or 'dst'"),
        (lambda: ops.edge_softmax(G, X, IDS), ValueError, r"edges\[2\] must be in \[0, 3\), got 5"),
        (lambda: ops.scatter(X, IDS, 5), ValueError, r"index\[2\] must be in \[0, 5\), got 5"),
        (lambda: ops.scatter(X, IDS, -1), ValueError, "num_rows must be from 0"),
        (lambda: ops.scatter(X, IDS, 10**12), ValueError, "num_rows must be from 0"),
        (
            lambda: ops.scatter(X, IDS.float(), 6),
            TypeError,
            "index must be int32 or int64, got float32",
        ),
        (lambda: ops.gather(X, -IDS), ValueError, r"index\[1\] must be in \[0, 3\), got -1"),
        (
            lambda: ops.segment_reduce(IDS[:2], X),
            ValueError,
            "lengths must add up to the 3 rows, got 1",
        ),
        (
            lambda: ops.gat_attention(G, X, X[:, :1], E),
            ValueError,
            r"er must have shape \[3, 2\], got \[3, 1\]",
        ),
        (
            lambda: ops.gat_attention(G, X, X, E.double()),
            TypeError,
            "value must be float32, got float64",
        ),
        (
            lambda: ops.gat_attention(G, X, X, E, dropout=1.5),
            ValueError,
            r"dropout must be in \[0, 1\]",
        ),
        (lambda: ops.gat_attention(G, X, X, E, mask=X), TypeError, "mask must be bool"),
        (lambda: ops.dot_attention(G, X, X, E), ValueError, "key must have shape"),
    ],
)
def test_bad_input_is_named(backend, call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda to: ops.copy_u_sum(G, to(X.long())),
        lambda to: ops.copy_u_max(G, to(X.bool())),
        lambda to: ops.copy_u_sum(G, to(X[:2])),
        lambda to: ops.copy_u_sum(G, to(X[0, 0])),
        lambda to: ops.u_mul_e_sum(G, to(X), to(X.double())),
        lambda to: ops.u_mul_e_sum(G, to(X), to(E)),
        lambda to: ops.edge_softmax(G, to(X.int())),
        lambda to: ops.scatter(to(X), to(IDS.float()), 6),
        lambda to: ops.gather(to(X.long()), to(IDS)),
        lambda to: ops.segment_softmax(to(IDS.short()), to(X)),
        lambda to: ops.gat_attention(G, to(X), to(X.half()), to(E)),
        lambda to: ops.dot_attention(G, to(E), to(E), to(E), dropout=2),
    ],
)
def test_fake_kernels_refuse_what_real_ones_do(call):
    with pytest.raises((TypeError, ValueError)) as real:
        call(lambda tensor: tensor)
    with pytest.raises(real.type, match=re.escape(str(real.value))):
        call(lambda tensor: tensor.to("meta"))


def test_bad_places_are_named():
    with pytest.raises(TypeError, match=r"must be an edgewise\.Graph, got Tensor"):
        ops.copy_u_sum(X, X)
    with pytest.raises(ValueError, match="rhs must be on cpu like the others, got meta"):
        ops.u_mul_e_sum(G, X, X.to("meta"))
    with pytest.raises(TypeError, match="lhs must be a dense tensor"):
        ops.copy_u_sum(G, X.to_sparse())


@pytest.mark.slow
def test_more_than_two_to_the_31_elements():
    edges, width = 2**21 + 8, 1024
    src = torch.zeros(edges, dtype=torch.int32)
    src[-1] = 1
    g = ew.Graph(src, src)
    x = torch.stack([torch.zeros(width), torch.arange(width) % 100]).bfloat16()
    rows = ops.copy_u(g, x)
    assert rows.numel() > 2**31
    assert torch.equal(rows[-1], x[1])
    assert torch.equal(ops.copy_e_sum(g, rows), x)
    assert torch.equal(ops.scatter(rows, src, 2, "max"), x)
    assert ops.e_dot_v(g, rows, torch.ones_like(x))[-2:].flatten().tolist() == [0, x[1].sum()]
    assert ops.edge_softmax(g, rows)[-2:].unique(dim=1).flatten().tolist() == [2**-21, 1]
    wide = ew.Graph([edges - 1], [0], num_src=edges, num_dst=1)
    out = ops.gat_attention(wide, x.new_zeros(edges, 1), x.new_zeros(1, 1), rows[:, None])
    assert torch.equal(out[0, 0], x[1])
