"""Typed products against dense float64 PyTorch."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import dense
from edgewise import ops


def products(types, count):
    order = types.sort().values
    yield types, lambda a, b: ops.gather_mm(a, b, idx_b=types)
    yield order, lambda a, b: ops.segment_mm(a, b, order.bincount(minlength=count))


@pytest.mark.parametrize("dtype", dense.DTYPES)
@given(
    rows=st.sampled_from([0, 1, 7, 200]),
    count=st.sampled_from([1, 3, 40]),
    sizes=st.tuples(st.integers(0, 14), st.sampled_from([0, 1, 9, 16, 35])),
    heads=st.sampled_from([(), (), (0,), (3,)]),
)
def test_values_and_gradients(backend, dtype, rows, count, sizes, heads):
    a = torch.randn(rows, *heads, sizes[0]).to(dtype)
    b = torch.randn(count, *heads, *sizes).to(dtype)
    grad = torch.randn(rows, *heads, sizes[1]).to(dtype)
    for types, product in products(torch.randint(count, (rows,)), count):
        ours, wide = ([t.to(d).requires_grad_() for t in (a, b)] for d in (dtype, torch.float64))
        out, want = product(*ours), torch.einsum("i...k,i...ko->i...o", wide[0], wide[1][types])
        got = out, *torch.autograd.grad(out, ours, grad, materialize_grads=True)
        want = want, *torch.autograd.grad(want, wide, grad.double())
        eps = torch.finfo(dtype).eps
        sums = 200 * torch.finfo(torch.promote_types(dtype, torch.float32)).eps
        assert_close(got, [t.to(dtype) for t in want], rtol=2 * eps, atol=sums)


def test_second_derivatives(backend):
    for _, product in products(torch.tensor([2, 0, 2, 2]), 3):
        assert torch.autograd.gradgradcheck(
            product, (dense.features(4, 2), dense.features(3, 2, 3))
        )


def test_a_long_type_has_the_same_bits_on_any_threads(threads):
    a, b = torch.rand(60000, 13), torch.rand(2, 13, 20, requires_grad=True)
    results = []
    for count in (1, 2, 5):
        threads(count)
        out = ops.segment_mm(a, b, torch.tensor([59999, 1]))
        results.append((out, *torch.autograd.grad(out.sum(), b)))
        assert_close(results[-1], results[0], rtol=0, atol=0)
    assert_close(results[0][1][0, :, 0], a[:-1].double().sum(0).float())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a, b: ops.gather_mm(a, b, idx_b=torch.tensor([0, 1, 2])), r"index\[2\] must be in"),
        (lambda a, b: ops.gather_mm(a, b, idx_b=torch.tensor([0])), r"index must have shape \[3\]"),
        (lambda a, b: ops.segment_mm(a, b, torch.tensor([1, 1])), "add up to the 3 rows"),
        (lambda a, b: ops.segment_mm(a, b, torch.tensor([3])), r"lengths must have shape \[2\]"),
        (lambda a, b: ops.segment_mm(a, b.mT, torch.tensor([1, 2])), r"shape \[2, 4, 4\]"),
        (lambda a, b: ops.segment_mm(a, b[0], torch.tensor([1, 2])), r"\[types, in, out\]"),
    ],
)
def test_bad_input_is_named(backend, call, words):
    with pytest.raises(ValueError, match=words):
        call(torch.ones(3, 4), torch.ones(2, 4, 5))
