"""The oracle: each operator node by node in dense float64 PyTorch, and how to compare with it."""

import torch
from hypothesis import strategies as st

import edgewise as ew

DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
BINARY = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div}


def random_graph(num_src, num_dst, edges, idtype=torch.int64):
    src, dst = torch.randint(num_src, (edges,)), torch.randint(num_dst, (edges,))
    return ew.Graph(src.to(idtype), dst.to(idtype), num_src=num_src, num_dst=num_dst)


@st.composite
def graphs(draw, square=False):
    """Small, with empty rows, loops and repeated edges. Also seeds the tensors drawn after it."""
    num_src = draw(st.integers(0, 6))
    num_dst = num_src if square else draw(st.integers(0, 6))
    pairs = []
    if num_src and num_dst:
        pair = st.tuples(st.integers(0, num_src - 1), st.integers(0, num_dst - 1))
        pairs = draw(st.lists(pair, min_size=draw(st.sampled_from([0, 8])), max_size=24))
    ends = torch.tensor(pairs, dtype=draw(st.sampled_from([torch.int32, torch.int64]))).reshape(
        -1, 2
    )
    torch.manual_seed(draw(st.integers(0, 2**16)))
    sizes = {"num_nodes": num_src} if square else {"num_src": num_src, "num_dst": num_dst}
    return ew.Graph(ends[:, 0], ends[:, 1], **sizes)


def features(*shape, dtype=torch.float64, ties=False, divisor=False):
    """A leaf that is contiguous, or transposed, or a slice with an offset."""
    values = (
        torch.randint(-2, 3, shape).double() if ties else torch.randn(shape, dtype=torch.float64)
    )
    if divisor:
        values = values + torch.where(values < 0, -1, 1)
    layout = int(torch.randint(3, ()))
    if layout == 1:
        order = list(reversed(range(len(shape))))
        tensor = torch.empty(shape[::-1], dtype=dtype).permute(order)
    elif layout == 2:
        tensor = torch.empty((*shape[:-1], shape[-1] + 3), dtype=dtype)[..., 1:-2]
    else:
        tensor = torch.empty(shape, dtype=dtype)
    return tensor.copy_(values).detach().requires_grad_()


def rows_of(g, target):
    return {"u": g.num_src, "v": g.num_dst, "e": g.num_edges}[target]


def on_edges(g, x, target):
    return x if target == "e" else x[g.edges()["uv".index(target)].long()]


def message(g, op, lhs, rhs, lhs_target="u", rhs_target="e"):
    if op.startswith("copy"):
        return on_edges(g, lhs, lhs_target) if op == "copy_lhs" else on_edges(g, rhs, rhs_target)
    a, b = on_edges(g, lhs, lhs_target), on_edges(g, rhs, rhs_target)
    while a.dim() != b.dim():
        a, b = (a.unsqueeze(1), b) if a.dim() < b.dim() else (a, b.unsqueeze(1))
    if op == "dot":
        return (a * b).sum(-1, keepdim=True) if a.dim() > 1 else a * b
    return BINARY[op](a, b)


def reduce(rows, group, groups, how):
    results = [rows[:0]]
    for mine in (rows[group == r] for r in range(groups)):
        if how == "sum" or not len(mine):
            results.append(mine.sum(0, keepdim=True))
        elif how == "mean":
            results.append(mine.mean(0, keepdim=True))
        else:  # with a dim, the first of equal values is the one taken
            results.append(getattr(mine, how)(0, keepdim=True).values)
    return torch.cat(results)


def softmax(logits, group):
    out = logits * 0 if not len(logits) else torch.zeros_like(logits)
    for r in group.unique():
        mine = logits[group == r]
        masked = (mine == -torch.inf).all(0)
        out[group == r] = mine.masked_fill(masked, 0).softmax(0) * ~masked
    return out


def attention(kind, g, src, dst, value, attn=None, edge=None, bias=None, factor=0.2, keep=1):
    a, b, carried = on_edges(g, src, "u"), on_edges(g, dst, "v"), on_edges(g, value, "u")
    a = a if edge is None else a + edge
    if kind == "dot":
        logits = (a * b).sum(-1) * factor
        carried = carried if edge is None else carried + edge
    else:
        logits = torch.nn.functional.leaky_relu(a + b, factor)
        logits = (logits * attn).sum(-1) if kind == "gatv2" else logits
    weights = softmax(logits if bias is None else logits + bias, g.edges()[1]) * keep
    return reduce(carried * weights[..., None], g.edges()[1], g.num_dst, "sum"), weights


def assert_close(got, want, dtype, roundings=1):
    """Within `roundings` of the dtype's rounding, plus the error of sums in the working type."""
    assert got.dtype == dtype
    finite = want.detach()[want.isfinite()]
    scale = max(float(finite.abs().max()), 1) if finite.numel() else 1
    half_unit = torch.finfo(dtype).eps / 2
    atol = (1e-12 if dtype == torch.float64 else 1e-5) + (roundings - 1) * half_unit
    torch.testing.assert_close(
        got.double(), want, rtol=half_unit, atol=atol * scale, equal_nan=True
    )


def check(ours, oracle, *inputs, gradient_roundings=1):
    """Results and first derivatives. Both take the inputs, and give a tensor or a tuple of them."""
    dtype = next(x.dtype for x in inputs if x is not None)
    wide = [None if x is None else x.detach().double().requires_grad_() for x in inputs]
    got, want = ours(*inputs), oracle(*wide)
    got, want = (got, want) if isinstance(got, tuple) else ((got,), (want,))
    for a, b in zip(got, want, strict=True):
        assert_close(a, b, dtype)
    seeds = [features(*a.shape, dtype=dtype).detach() for a in got]
    used = [i for i, x in enumerate(inputs) if x is not None]
    got = torch.autograd.grad(got, [inputs[i] for i in used], seeds)
    want = torch.autograd.grad(want, [wide[i] for i in used], [s.double() for s in seeds])
    for a, b in zip(got, want, strict=True):
        assert_close(a, b, dtype, gradient_roundings)
