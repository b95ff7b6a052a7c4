"""Softmax, segments, scatter and gather."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dense
import edgewise as ew

trailing = st.sampled_from([(), (1,), (3,), (8,), (2, 9), (0,)])
dtypes = st.sampled_from(dense.DTYPES)
reducers = st.sampled_from(["sum", "mean", "max", "min"])
# The backward pass reads the forward result, which has been rounded already.
SOFTMAX_ROUNDINGS = 4


def masked_logits(*shape, dtype):
    logits = dense.features(*shape, dtype=dtype)
    logits.detach().masked_fill_(torch.rand(shape) < 0.3, -torch.inf)
    return logits


def segments_of(g):
    return g.in_degrees(), g.edges()[1].sort().values


@given(dense.graphs(), trailing, dtypes, st.sampled_from(["src", "dst"]), st.booleans())
def test_edge_softmax(backend, g, shape, dtype, norm_by, subset):
    eids = torch.randperm(g.num_edges)[: g.num_edges // 2] if subset else None
    group = g.edges()[norm_by == "dst"][eids if subset else ...]
    dense.check(
        lambda x: ew.ops.edge_softmax(g, x, eids, norm_by),
        lambda x: dense.softmax(x, group),
        masked_logits(len(group), *shape, dtype=dtype),
        gradient_roundings=SOFTMAX_ROUNDINGS,
    )


@given(dense.graphs(), trailing, dtypes)
def test_segment_softmax(backend, g, shape, dtype):
    lengths, group = segments_of(g)
    dense.check(
        lambda x: ew.ops.segment_softmax(lengths, x),
        lambda x: dense.softmax(x, group),
        masked_logits(len(group), *shape, dtype=dtype),
        gradient_roundings=SOFTMAX_ROUNDINGS,
    )


@given(dense.graphs(), trailing, dtypes, reducers, st.booleans())
def test_segment_reduce_and_scatter(backend, g, shape, dtype, how, ties):
    lengths, group = segments_of(g)
    index = g.edges()[1]
    x = dense.features(len(group), *shape, dtype=dtype, ties=ties)
    dense.check(
        lambda x: ew.ops.segment_reduce(lengths, x, how),
        lambda x: dense.reduce(x, group, g.num_dst, how),
        x,
    )
    dense.check(
        lambda x: ew.ops.scatter(x, index, g.num_dst, how),
        lambda x: dense.reduce(x, index, g.num_dst, how),
        x,
    )


@given(dense.graphs(), trailing, dtypes)
def test_gather(backend, g, shape, dtype):
    index = g.edges()[0]
    x = dense.features(g.num_src, *shape, dtype=dtype)
    dense.check(lambda x: ew.ops.gather(x, index), lambda x: x[index.long()], x)


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_scatter_names_its_winners(backend, idtype):
    value = torch.tensor([[1.0, 5], [7, 0], [1, torch.nan], [0, torch.nan]])
    index = torch.tensor([2, 0, 2, 2], dtype=idtype)
    for how, expected in [("max", [[1, 1], [-1, -1], [0, 2]]), ("min", [[1, 1], [-1, -1], [3, 2]])]:
        _, winners = ew.ops.scatter(value, index, 3, how, return_winners=True)
        assert (winners.dtype, winners.tolist()) == (idtype, expected)


def operators():
    g, lengths = dense.random_graph(3, 4, 7), torch.tensor([3, 0, 4])
    index = torch.tensor([2, 0, 2, 2, 3, 0, 3])
    yield lambda x: ew.ops.edge_softmax(g, x)
    yield lambda x: ew.ops.edge_softmax(g, x, norm_by="src")
    yield lambda x: ew.ops.segment_softmax(lengths, x)
    yield lambda x: ew.ops.gather(x, index)
    for how in ("sum", "mean", "max", "min"):
        yield lambda x, how=how: ew.ops.scatter(x, index, 5, how)
        yield lambda x, how=how: ew.ops.segment_reduce(lengths, x, how)


@pytest.mark.parametrize("number", range(12))
def test_differentiates_twice(number):
    operator, x = list(operators())[number], dense.features(7, 2)
    assert torch.autograd.gradcheck(operator, x)
    assert torch.autograd.gradgradcheck(operator, x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_long_scatter_of_numbers_does_not_drift(dtype):
    count, index = 1 << 20, torch.zeros(1 << 20, dtype=torch.int32)
    tenth = torch.tensor(0.1, dtype=dtype)
    assert ew.ops.scatter(tenth.expand(count), index, 1) == tenth * count
    assert ew.ops.scatter(tenth.expand(count), index, 1, "mean") == tenth


def test_a_scatter_of_numbers_blames_the_first_bad_index():
    index = torch.zeros(100_000, dtype=torch.int64)
    index[70_000], index[99_999] = 3, -1
    with pytest.raises(ValueError, match=r"index\[70000\] must be in \[0, 3\), got 3"):
        ew.ops.scatter(torch.ones(100_000), index, 3)
