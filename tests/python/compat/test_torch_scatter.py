"""torch_scatter's functions against dense PyTorch, one group at a time."""

import itertools
import warnings

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from edgewise.compat import torch_scatter as ts

inf, nan = float("inf"), float("nan")
GROUPS = 4
# The shape of src, that of the index, and dim.
LAYOUTS = [
    ((6,), (6,), -1),
    ((6, 2), (6,), 0),
    ((2, 6, 3), (6,), 1),
    ((2, 6), (2, 6), -1),
    ((6, 2, 3), (6, 2), 0),
    ((2, 3, 5, 2), (2, 1, 5, 2), 2),
    ((2, 3), (2, 1), 1),
    ((0, 2), (0,), 0),
    ((0, 3), (0, 3), 1),
]
# What a group gives, and what an empty one does.
DENSE = {
    "sum": (torch.sum, 0),
    "mul": (torch.prod, 1),
    "mean": (lambda x: x.mean() if x.is_floating_point() else x.sum() // len(x), 0),
    "max": (lambda x: x.max(0).values, 0),
    "min": (lambda x: x.min(0).values, 0),
    "logsumexp": (lambda x: x.logsumexp(0), 0),
    "std": (lambda x: (x - x.mean()).norm() / (max(len(x) - 1, 1) + 1e-6) ** 0.5, 0),
}


def each_group(src, index, dim):
    """Where its result goes, where its members are, and their places along dim."""
    dim %= src.dim()
    if index.dim() == 1:
        index = index[(None,) * dim]
    index = index[(..., *[None] * (src.dim() - index.dim()))].expand_as(src)
    for at in itertools.product(*map(range, (*src.shape[:dim], GROUPS, *src.shape[dim + 1 :]))):
        places = (index[(*at[:dim], slice(None), *at[dim + 1 :])] == at[dim]).nonzero()[:, 0]
        if len(places):
            yield at, (*at[:dim], places, *at[dim + 1 :]), places


def dense(name, src, index, dim):
    shape = list(src.shape)
    shape[dim] = GROUPS
    out, args = src.new_full(shape, DENSE[name][1]), torch.full(shape, src.shape[dim])
    for at, members, places in each_group(src, index, dim):
        out[at] = DENSE[name][0](src[members])
        args[at] = places[src[members].argmax() if name == "max" else src[members].argmin()]
    return (out, args) if name in ("max", "min") else out


def assert_same(ours, expected, src):
    assert_close(ours, expected)
    if isinstance(ours, tuple):
        ours, expected = ours[0], expected[0]
    assert ours.is_contiguous()
    if expected.requires_grad:
        seed = torch.randn_like(ours)
        assert_close(
            *(torch.autograd.grad(out, src, seed, retain_graph=True) for out in (ours, expected))
        )


def sample(shape, dtype=torch.float64):
    """Few distinct values, so that there are ties."""
    return torch.randint(-2, 3, shape).to(dtype).requires_grad_(dtype.is_floating_point)


@pytest.mark.parametrize(("shape", "index_shape", "dim"), LAYOUTS)
def test_scatter(shape, index_shape, dim):
    index = torch.randint(GROUPS - 1, index_shape)
    cases = [(name, torch.float64) for name in DENSE] + [(n, torch.int32) for n in list(DENSE)[:5]]
    for name, dtype in cases:
        src = sample(shape, dtype)
        ours = getattr(ts, f"scatter_{name}")(src, index, dim, dim_size=GROUPS)
        assert_same(ours, dense(name, src, index, dim), src)
    for name in ("softmax", "log_softmax"):
        src, expected = sample(shape), torch.zeros(shape, dtype=torch.float64)
        for _, members, _ in each_group(src, index, dim):
            expected[members] = getattr(src[members], name)(0)
        assert_same(getattr(ts, f"scatter_{name}")(src, index, dim), expected, src)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int64])
@pytest.mark.parametrize(("shape", "leading"), [((6, 2), ()), ((2, 6, 3), (2,)), ((2, 6), (1,))])
def test_segments_and_gathers(shape, leading, dtype):
    index, dim = torch.randint(GROUPS, (*leading, 6)).sort().values, len(leading)
    indptr = (index[..., None, :] < torch.arange(GROUPS + 1)[:, None]).sum(-1)
    src = sample(shape, dtype) + 2
    for name in ("sum", "mean", "min", "max"):
        expected = dense(name, src, index, dim)
        assert_same(getattr(ts, f"segment_{name}_coo")(src, index, None, GROUPS), expected, src)
        assert_same(getattr(ts, f"segment_{name}_csr")(src, indptr), expected, src)
        values = expected[0] if isinstance(expected, tuple) else expected
        assert_same(ts.segment_csr(src, indptr, reduce=name), values, src)
    groups = sample(values.shape, dtype)
    expected = groups.gather(dim, ts.utils.broadcast(index, src, dim))
    assert_same(ts.gather_coo(groups, index), expected, groups)
    assert_same(ts.gather_csr(groups, indptr), expected, groups)


def test_integer_means_round_as_in_the_original():
    src, index = torch.tensor([-1, -2]), torch.tensor([0, 0])
    assert ts.scatter_mean(src, index).item() == -2
    assert ts.segment_mean_coo(src, index).item() == -1
    assert ts.segment_mean_csr(src, torch.tensor([0, 2])).item() == -1


def test_ranges_need_not_cover_everything():
    src, indptr = torch.tensor([9.0, 1, 2, 3, 9]), torch.tensor([1, 3, 3, 4])
    assert ts.segment_csr(src, indptr, torch.ones(3)).tolist() == [3, 0, 3]
    assert [t.tolist() for t in ts.segment_max_csr(src, indptr)] == [[2, 0, 3], [2, 5, 3]]
    assert ts.gather_csr(src[1:4], indptr).tolist() == [0, 1, 1, 3]
    assert ts.gather_csr(src[1:4], indptr, -torch.ones(5)).tolist() == [-1, 1, 1, 3, -1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sum", [6, 2, 4]),
        ("mul", [6, 2, 4]),
        ("mean", [3, 2, 4]),
        ("min", [1, 2, 2]),
        ("max", [3, 2, 2]),
        ("logsumexp", [3.407606, 2, 2.693147]),
        ("std", [2, 2**0.5, 2**0.5]),
    ],
)
def test_out_takes_part(name, expected):
    src, index = torch.tensor([1.0, 3, 2], dtype=torch.float64), torch.tensor([0, 0, 2])
    out, function = torch.full_like(src, 2), getattr(ts, f"scatter_{name}")
    result = function(src, index, out=out)
    assert out.tolist() == pytest.approx(expected, rel=1e-5)
    if name == "max":
        assert result[1].tolist() == [1, 3, 3]
    assert (result[0] if name in ("min", "max") else result) is out
    apart = (src + torch.tensor([0, 0, 0.5])).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: function(x, index, out=torch.full_like(x, 2)), apart)


def test_special_values_follow_the_contract():
    src = torch.tensor([-inf, -inf, nan, 1, inf, 1, 1000, 1000], requires_grad=True)
    index = torch.arange(4).repeat_interleave(2)

    def check(ours, expected):
        assert_close(ours, torch.tensor(expected), equal_nan=True)

    best, places = ts.scatter_max(src, index)
    check(best, [-inf, nan, inf, 1000])
    assert places.tolist() == [0, 2, 4, 6]
    check(ts.scatter_softmax(src, index), [0, 0, nan, nan, nan, nan, 0.5, 0.5])
    check(ts.scatter_log_softmax(src, index), [-inf, -inf, *[nan] * 4, -0.693147, -0.693147])
    total = ts.scatter_logsumexp(src, index)
    check(total, [-inf, nan, inf, 1000.693147])
    assert torch.autograd.grad(total[0], src)[0][:2].tolist() == [0, 0]
    ones = torch.ones(4096, dtype=torch.float16)
    assert ts.scatter_add(ones, torch.zeros(4096, dtype=torch.long)).item() == 4096


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_bad_input_is_named_and_writes_nothing(dtype):
    src, out, ids = torch.ones(2, 3, dtype=dtype), torch.zeros(2, 2, dtype=dtype), torch.tensor
    calls = {
        r"in \[0, 2\), got 2": lambda: ts.scatter(src, ids([[0, 1, 2], [0, 0, 0]]), 1, out),
        "-1": lambda: ts.scatter(src, ids([0, 1, -1]), 1, out),
        "must broadcast": lambda: ts.scatter(src, ids([0, 1]), 1, out),
        "out must be": lambda: ts.scatter(src, ids([0, 1]), 0, out),
        "reduce must be": lambda: ts.scatter(src, ids([0, 1, 1]), 1, out, reduce="median"),
        "must ascend": lambda: ts.segment_csr(src, ids([[0, 2, 1]]), out),
        "at most 3": lambda: ts.segment_csr(src, ids([[0, 2, 4]]), out),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert not out.any()


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="needs TorchScript")
def test_torchscript_can_call_them():
    src, index = torch.randn(5, 2), torch.tensor([0, 0, 1, 3, 3])
    for function, args in ((ts.scatter_max, (index, 0)), (ts.segment_csr, (index,))):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # newer PyTorch calls TorchScript deprecated
            scripted = torch.jit.script(function)
        assert_close(scripted(src, *args), function(src, *args), rtol=0, atol=0)


def test_a_name_that_we_lack_points_to_the_page():
    with pytest.raises(AttributeError, match=r"torch_scatter\.nonsense .* docs/torch-scatter\.md"):
        _ = ts.nonsense


def test_logsumexp_of_nothing_but_minus_infinity():
    src = torch.tensor([-torch.inf, -torch.inf, 1.0], requires_grad=True)
    out = ts.scatter_logsumexp(src, torch.tensor([0, 0, 2]))
    assert out.tolist() == [-torch.inf, 0, 1]
    assert torch.autograd.grad(out, src, torch.ones(3))[0].tolist() == [0, 0, 1]
    held = torch.tensor([2.0, -torch.inf, -torch.inf])
    out = ts.scatter_logsumexp(src.detach(), torch.tensor([0, 0, 2]), out=held)
    assert out.tolist() == [2, -torch.inf, 1]


class Everything(torch.nn.Module):
    def __init__(self, expand):
        super().__init__()
        self.expand = expand

    def forward(self, x, index, indptr):
        wide, results = index[:, None].expand_as(x) if self.expand else index, []
        for name in FUNCTIONS:
            function = getattr(ts, name)
            if name.startswith("scatter"):
                results.append(function(x, wide, 0, dim_size=3))
            elif name.startswith("segment"):
                by_ranges = name.endswith("csr")
                results.append(function(x, indptr) if by_ranges else function(x, index, dim_size=3))
        for reduce in ("sum", "mean", "max"):
            results.append(ts.scatter((5 * x).long(), wide, 0, None, 3, reduce))
        results.append(ts.scatter_mean(x, wide, 0, out=x[:3].clone()))
        results.append(ts.gather_coo(x[:3], index))
        return [*results, ts.gather_csr(x[:3], indptr, torch.zeros_like(x))]


FUNCTIONS = [name for name in ts.__all__ if "_add" not in name]
TRACERS = {
    "compile": lambda model, args: torch.compile(model, fullgraph=True, backend="aot_eager"),
    "export": lambda model, args: torch.export.export(model, args).module(),
    "make_fx": lambda model, args: make_fx(model)(*args),
}
needs_operators = pytest.mark.skipif(
    not hasattr(torch.library, "register_autograd"), reason="needs PyTorch 2.4"
)


@needs_operators
@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("tracer", TRACERS)
def test_every_function_can_be_traced(tracer, expand):
    first = torch.randn(5, 2), torch.tensor([0, 0, 1, 2, 2]), torch.tensor([0, 2, 3, 5])
    other = torch.randn(5, 2), torch.tensor([0, 2, 2, 2, 2]), torch.tensor([1, 1, 1, 4])
    model = Everything(expand)
    traced = TRACERS[tracer](model, first)
    for args in (first, other):
        torch.testing.assert_close(traced(*args), model(*args))
    with pytest.raises((ValueError, RuntimeError), match="must"):
        traced(first[0], first[1] + 1, first[2])


@needs_operators
def test_a_traced_index_keeps_no_strides():
    x, varied = torch.randn(5, 2), torch.randint(3, (5, 2))

    def total(x, index):
        return ts.scatter_sum(x, index, 0, dim_size=3)

    traced = make_fx(total)(x, varied[:, :1].expand_as(x))
    torch.testing.assert_close(traced(x, varied), total(x, varied))
