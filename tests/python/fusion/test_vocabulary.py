"""Each call that is fused, and seeded random programs of them, against float64 PyTorch."""

import math
import random

import pytest
import torch
import torch.nn.functional as f
from fusing import DST, EDGES, NODES, SRC, check, ends, fast, floats, reduced, summed
from torch.testing import assert_close

import edgewise as ew

pytestmark = pytest.mark.usefixtures("fuse_everything")

UNARY = {
    name: eval(f"lambda x: {name}")
    for name in """
    -x; x.abs(); x.sign()*x; x.relu(); x.exp(); x.expm1(); x.sin(); x.cos(); x.tanh(); x.erf()
    x.sigmoid(); x.square(); x**3; x**-2; x.abs()**1.5; x.abs()**0.5; x.abs().sqrt()
    x.abs().rsqrt(); f.relu6(x)
    x.abs().log(); x.abs().log1p(); x.abs().log2(); x.abs().log10(); x.reciprocal(); 1-x; 2/x; x/3
    f.silu(x); f.mish(x); f.gelu(x); f.gelu(x,approximate='tanh'); f.elu(x,0.7); f.selu(x)
    f.celu(x,0.6); f.leaky_relu(x,0.2); f.logsigmoid(x); f.softplus(x); f.softplus(x,2,1)
    f.hardtanh(x); x.clamp(-0.3,0.4); x.clamp(min=0); x.clamp_max(0.1); x.masked_fill(x>0,2)
    x.where(x<=0.2,-x); torch.where((x>0)&(x<1),x,0.5); x*((x>=1)|~(x!=0)); x*(x>0).double()
    x.softmax(-1); f.log_softmax(x,dim=1); f.normalize(x,dim=-1); f.layer_norm(x,x.shape[1:])
    x-x.mean(-1,keepdim=True); x*x.sum(1,True); x/x.norm(dim=-1,keepdim=True); x-x.amax(1,True)
    x*x.amin(-1,keepdim=True); x*x.norm(1,1,True); x*torch.linalg.norm(x,dim=1)[:,None]
    x*torch.linalg.vector_norm(x,dim=-1,keepdim=True); x*x.detach(); x.clone(); x.contiguous()
    x+torch.ones_like(x); x[:,:1]*x; x.view(-1,2,3).transpose(1,2).reshape(-1,6)
    torch.cat(x.chunk(3,-1)[::-1],dim=1); torch.stack(x.unbind(1)[::-1],-1); x[:,::2].repeat(1,2)
    x.unflatten(1,(3,2))[:,1,None].expand(-1,3,-1).flatten(1); f.relu(x*2,inplace=True)
    (x*2).add_(1).mul_(x); f.dropout(x,0.5,False); x.type_as(x).to(torch.float64)
    """.replace("\n", ";")
    .replace(" ", "")
    .strip(";")
    .split(";")
}
BINARY = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: torch.sub(a, b, alpha=2),
    "*": lambda a, b: a * b,
    "/": lambda a, b: a / (b * b + 1),
    "maximum": torch.maximum,
    "min": torch.min,
    "addcmul": lambda a, b: torch.addcmul(a, a, b, value=0.5),
    "where": lambda a, b: torch.where(a > b, a, b * 2),
    "dot": lambda a, b: (a * b).sum(-1, keepdim=True).tanh() * a,
}


@pytest.mark.parametrize("name", UNARY)
def test_functions(name):
    check(lambda x, y: summed(UNARY[name](x[SRC] - y[DST])), floats(NODES, 6), floats(NODES, 6))


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("shape", [(EDGES, 6), (EDGES, 1), (6,), (1, 6), ()])
def test_broadcasting(name, shape):
    check(lambda x, other: summed(BINARY[name](x[SRC], other)), floats(NODES, 6), floats(*shape))


KINKED = (
    "x.abs(); x.relu(); f.leaky_relu(x,0.2); f.elu(x,0.7); f.relu6(x); f.hardtanh(x); "
    "x.clamp(min=0)"
)


@pytest.mark.parametrize(
    "name", [*KINKED.split("; "), "x/x.norm(dim=-1,keepdim=True)", "x-x.amax(1,True)"]
)
def test_gradients_at_kinks_and_ties_are_pytorchs(name):
    x = torch.randint(-1, 2, (NODES, 6)).double().requires_grad_()
    check(lambda x: summed(UNARY[name](x[SRC] - x[DST])), x, orders=1)
    check(
        lambda x: summed((x[SRC] - x[DST]).norm(dim=1) + x[SRC].maximum(x[DST]).sum(1)), x, orders=1
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "expm1",
        "log",
        "log1p",
        "sqrt",
        "sigmoid",
        "tanh",
        "sin",
        "cos",
        "erf",
        "relu",
        "softplus",
    ],
)
def test_functions_over_their_whole_range(name, dtype):
    """In every back end's own arithmetic, to a few units in the last place."""
    sizes = torch.logspace(-30, 7, 3001, dtype=torch.float64)
    special = torch.tensor([0, math.inf, math.nan, 1e-40, 88.5, 89, 700, 1e30], dtype=torch.float64)
    x = torch.cat([sizes, torch.linspace(0, 30, 1001), special])
    x = torch.stack([x, -x]).to(dtype).T.contiguous()
    function = getattr(torch, name, None) or (lambda x: f.softplus(x, threshold=50))
    index = torch.arange(len(x))
    for backend in ew._C.backends():
        ew._C.set_backend(backend)
        found = fast(lambda x: function(x[index]))(x)
        unit = torch.finfo(dtype).eps
        least = 2 * unit if name in ("sin", "cos") else 8 * torch.finfo(dtype).tiny
        assert_close(
            found, function(x.double()).to(dtype), rtol=6 * unit, atol=least, equal_nan=True
        )
    ew._C.set_backend("cpu")


def _linear(x, e, w, b):
    return f.linear(torch.cat([x[DST], x[SRC] - x[DST], e], -1), w, b)


PRODUCTS = {
    "moved to the nodes": lambda *a: summed(_linear(*a).tanh()),
    "after the sum": lambda x, e, w, b: summed(f.linear(_linear(x, e, w, b).tanh(), w[:, :5], b)),
    "after the mean": lambda x, e, w, b: reduced(
        f.linear(_linear(x, e, w, b).tanh(), w[:, :5], b), "mean"
    ),
    "in the tile": lambda x, e, w, b: summed((_linear(x, e, w, b).tanh() @ w).sin()),
    "of one end": lambda x, e, w, b: summed(
        f.linear(f.linear(x[SRC], w[:, :16]).exp(), w[:, :5]) * e[:, :1]
    ),
    "by head": lambda x, e, w, b: summed(
        f.linear((x[SRC] * x[DST]).view(-1, 2, 8), w[:, :8], b).sin()
    ),
    "by a vector": lambda x, e, w, b: summed(((x[SRC] * x[DST]) @ w[0, :16]).sin()),
    "bmm": lambda x, e, w, b: summed(torch.bmm(x[SRC].view(-1, 4, 4), x[DST].view(-1, 4, 4).mT)),
    "einsum": lambda x, e, w, b: summed(
        torch.einsum("ehd,ei,id->ehi", x[SRC].view(-1, 2, 8), e, w[:3, :8])
    ),
    "einsum as a map": lambda x, e, w, b: summed(
        torch.einsum("ei,oi->eo", x[SRC], w[:, :16]) * e[:, :1]
    ),
    "layer norm": lambda x, e, w, b: summed(f.layer_norm(_linear(x, e, w, b), [5], b * 2, b)),
    "prelu": lambda x, e, w, b: summed(f.prelu(_linear(x, e, w, b), b)),
    "batch norm": lambda x, e, w, b: summed(
        f.batch_norm(_linear(x, e, w, b), None, None, b, b, True).sin()
    ),
    "a loss": lambda *a: _linear(*a).square().mean() + _linear(*a).sin().sum(0),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(name):
    check(PRODUCTS[name], floats(NODES, 16), floats(EDGES, 3), floats(5, 35), floats(5))


def test_batch_norm_keeps_its_statistics():
    x, norms = floats(NODES, 4), [torch.nn.BatchNorm1d(4).double() for _ in range(2)]
    for training in (True, False):
        for norm in norms:
            norm.train(training)
        plain, ours = (lambda x, norm=norm: summed(norm(x[SRC] * x[DST])) for norm in norms)
        assert_close(fast(ours)(x), plain(x))
        assert_close(*(norm.state_dict() for norm in norms))


def test_a_large_matrix_goes_to_blas():
    inputs = floats(NODES, 130), floats(130, 130)
    check(lambda x, w: summed(((x[SRC] * x[DST]) @ w).sin()), *inputs, fuses=False)
    check(lambda x, w: summed((x[SRC] * x[DST]) @ w), *inputs)


def test_a_node_without_edges_cannot_spoil_a_gradient():
    x = torch.rand(NODES, 16, dtype=torch.float64) + 1
    x[-1] = math.nan
    check(
        lambda x, w: summed(f.linear(f.linear(x[SRC], w).square().log(), w).sin() * x[DST]),
        x.requires_grad_(),
        floats(16, 16),
    )


def test_a_difference_of_positions_keeps_its_digits():
    pos, w = torch.rand(NODES, 3) * 0.01 + 1000, torch.randn(32, 3)
    check(
        lambda pos: summed(f.linear(pos[SRC] - pos[DST], w).tanh()),
        pos,
        orders=0,
        rtol=1e-5,
        atol=1e-7,
    )


SCATTERS = {
    "index_add": lambda out, m: out.index_add(0, DST, m),
    "index_add_": lambda out, m: out.index_add_(0, DST, m),
    "scatter_add": lambda out, m: torch.scatter_add(out, 0, DST[:, None].expand(-1, 3), m),
    "a repeated index": lambda out, m: out.scatter_add_(0, DST[:, None].repeat(1, 3), m),
    "index_put_": lambda out, m: out.index_put_((DST,), m, accumulate=True),
    **{
        f"{how}, include_self={own}": lambda out, m, how=how, own=own: out.scatter_reduce_(
            0, DST[:, None].expand_as(m), m, how, include_self=own
        )
        for how in ("sum", "mean", "amax", "amin", "prod")
        for own in (False, True)
    },
}


@pytest.mark.parametrize("name", SCATTERS)
@pytest.mark.parametrize("start", ["new_zeros", "zeros", "ones", "-inf", "with a gradient"])
def test_scatters(name, start):
    def model(x):
        m = x[SRC] - x[DST]
        starts = {
            "new_zeros": lambda: m.new_zeros(x.shape),
            "zeros": lambda: torch.zeros_like(x),
            "ones": lambda: torch.ones_like(x),
            "-inf": lambda: torch.full_like(x, -math.inf),
            "with a gradient": lambda: x * 1,
        }
        return SCATTERS[name](starts[start](), m).clamp(min=-99)

    usual = start in ("new_zeros", "zeros") and name.startswith(
        ("index", "scatter", "a", "sum, include_self=T")
    )
    check(
        model, torch.randint(3, (NODES, 3)).double().requires_grad_(), fuses=usual or None, orders=1
    )


@pytest.mark.parametrize(
    "gather",
    [
        lambda x: x[SRC, :],
        lambda x: x[SRC, ...],
        lambda x: x[SRC.int()],
        lambda x: x.index_select(-2, SRC),
        lambda x: torch.index_select(x, dim=0, index=SRC),
        lambda x: x.gather(0, SRC[:, None].expand(-1, 3)),
        lambda x: x.T.contiguous().T[SRC],
    ],
)
def test_gathers(gather):
    check(lambda x: summed(gather(x).sin()), floats(NODES, 3))


def test_several_reductions_take_one_walk():
    def model(x):
        m = (x[SRC] * x[DST]).sin()
        counts = summed(m.new_ones(EDGES)).clamp(min=1)[:, None]
        return torch.cat(
            [summed(m) / counts, reduced(m, "amin"), reduced(m, "amax"), summed(m * m)]
        )

    assert [event.what for event in check(model, floats(NODES, 3)).events] == [
        "mean, min, max, sum of [23, 3]"
    ]


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_softmax_of_hard_logits_is_the_programs_own(bad):
    def model(x, e):
        logits = x[SRC] + x[DST] + e
        powers = (logits - reduced(logits.detach(), "amax")[DST]).exp()
        return summed(powers / summed(powers)[DST] * x[SRC]), reduced(logits, "amax")

    e = torch.randn(EDGES, 2, dtype=torch.float64).masked_fill((DST == 2)[:, None], bad)
    check(model, floats(NODES, 2), e, orders=1)


def random_program(seed):
    """Its values are 6 wide, and stay small."""
    rng = random.Random(seed)
    smooth = [
        name
        for name in UNARY
        if not any(s in name for s in ("/x", "log", "rsqrt", "**-", "recip", "**0", "sqrt", "**1"))
    ]
    steps = [
        (
            rng.choice(["unary", "binary", "binary", "linear", "softmax"]),
            rng.random(),
            rng.random(),
            rng.choice(smooth),
            rng.choice(list(BINARY)),
        )
        for _ in range(rng.randint(2, 14))
    ]
    ways = rng.sample(["sum", "mean", "amax", "amin", "rows", "by source"], 2)

    def model(x, y, e, p, w):
        values = [x[SRC], y[DST], x[DST] * e, y[SRC] + p]
        for kind, first, second, unary, binary in steps:
            a, b = values[int(first**0.5 * len(values))], values[int(second * len(values))]
            if kind == "softmax":
                a = a.tanh().exp()
                values.append(a / summed(a)[DST] * b)
            elif kind == "linear":
                values.append(f.linear(torch.cat([a, b], 1), w, p).sin())
            else:
                values.append((UNARY[unary](a) if kind == "unary" else BINARY[binary](a, b)).tanh())
        # The edge's own term keeps a max free of ties that rounding might break.
        m = values[-1] + values[-2] + e
        return [
            m if way == "rows" else summed(m, SRC) if way == "by source" else reduced(m, way)
            for way in ways
        ]

    return model


@pytest.mark.parametrize("seed", range(60))
def test_random_programs(seed):
    inputs = floats(NODES, 6), floats(NODES, 6), floats(EDGES, 6), floats(6), floats(6, 12)
    check(random_program(seed), *inputs, fuses=None, rtol=1e-6, atol=1e-8)


def hard_model(src, dst, nodes):
    def model(x, e, w):
        m = f.linear(torch.cat([x[src], x[dst], e], 1), w).tanh() * w[:, 0]
        out = m.new_zeros(nodes, len(w)).scatter_reduce_(
            0, dst[:, None].expand_as(m), m, "amax", include_self=False
        )
        return summed(m, dst, nodes) + out

    return model


def test_the_same_bits_at_any_thread_count(threads):
    src, dst = ends(900, 30_000)
    src[:2500], dst[2500:5100] = 3, 4
    inputs = [floats(*shape, dtype=torch.float32) for shape in ((900, 16), (30_000, 2), (19, 34))]
    results = []
    for count in (1, 2, 5):
        threads(count)
        x, e, w = (t.detach().requires_grad_() for t in inputs)
        out = fast(
            lambda x, e, w: summed(
                (x[src] * x[dst] @ w[:, :16].T).tanh() * e[:, :1] * w[:, 0], dst, 900
            )
        )(x, e, w)
        results.append([out, *torch.autograd.grad(out, (x, e, w), torch.ones_like(out))])
    assert all(
        torch.equal(a, b) for other in results[1:] for a, b in zip(results[0], other, strict=True)
    )
    check(
        hard_model(src, dst, 900), *(t.detach().double().requires_grad_() for t in inputs), orders=1
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sixteen_bits_are_rounded_once(dtype):
    index, x = (
        torch.zeros(4096, dtype=torch.int64),
        torch.ones(2, 3, dtype=dtype, requires_grad=True),
    )
    out = fast(lambda x: summed(x[index] * x[index].sigmoid().ceil().detach(), index, 2))(x)
    assert out[0].tolist() == [4096] * 3
    x = torch.randint(-3, 4, (NODES, 5)).to(dtype).requires_grad_()
    check(lambda x: reduced((x[SRC] * 0.3).sin(), "amax"), x, orders=1, rtol=0.03, atol=0.03)


@pytest.mark.parametrize(
    "name", ["moved to the nodes", "after the sum", "in the tile", "layer norm", "bmm"]
)
def test_autocast(name):
    inputs = [floats(*s, dtype=torch.float32) for s in ((NODES, 16), (EDGES, 3), (5, 35), (5,))]
    inputs[2] = (inputs[2].detach() / 8).requires_grad_()

    def model(*inputs):
        with torch.autocast("cpu", torch.bfloat16):
            return PRODUCTS[name](*inputs)

    check(model, *inputs, orders=1, rtol=0.1, atol=0.5)


def test_dropout_agrees_in_distribution_and_with_its_gradient():
    index, x = torch.arange(4000) % 2, torch.ones(2, 8, requires_grad=True)
    with ew.fusion_report() as report:
        out = fast(lambda x: summed(f.dropout(x[index], 0.25), torch.arange(4000), 4000))(x)
    assert {event.kind for event in report.events} == {"fused"}
    assert_close(out.unique(), torch.tensor([0, 4 / 3]))
    assert abs((out == 0).float().mean() - 0.25) < 0.01
    assert torch.corrcoef(out.T).fill_diagonal_(0).abs().max() < 0.06
    assert_close(
        torch.autograd.grad(out.sum(), x)[0], summed(out.detach(), index, 2), rtol=1e-4, atol=0
    )
