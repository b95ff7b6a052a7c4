"""A function as a model, run as it is written and accelerated."""

import torch
from torch.testing import assert_close

import edgewise as ew

NODES, EDGES = 7, 23


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def fast(function):
    return ew.accelerate(Calling(function))


def ends(nodes=NODES, edges=EDGES):
    """With repeats and loops. The last node has no edge at all."""
    return torch.randint(nodes - 1, (2, edges), generator=torch.Generator().manual_seed(edges))


SRC, DST = ends()


def floats(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def summed(rows, index=DST, nodes=NODES):
    return rows.new_zeros(nodes, *rows.shape[1:]).index_add_(0, index, rows)


def reduced(rows, how, index=DST):
    wide = index.view(-1, *[1] * (rows.dim() - 1)).expand_as(rows)
    return rows.new_zeros(NODES, *rows.shape[1:]).scatter_reduce_(
        0, wide, rows, how, include_self=False
    )


def derivatives(model, inputs, orders):
    """The outputs, their gradients, and the gradients of those, under fixed weights."""
    generator = torch.Generator().manual_seed(1)
    leaves = [x for x in inputs if isinstance(x, torch.Tensor) and x.requires_grad]
    out = model(*inputs)
    found = [list(out) if isinstance(out, tuple | list) else [out]]
    for order in range(orders):
        varying = [t for t in found[-1] if t.requires_grad]
        total = sum(
            (t * torch.randn(t.shape, generator=generator).to(t.dtype)).sum() for t in found[-1]
        )
        deeper = order + 1 < orders
        if not varying:
            found.append([torch.zeros_like(leaf) for leaf in leaves])
            continue
        found.append(
            torch.autograd.grad(total, leaves, create_graph=deeper, materialize_grads=True)
        )
    return [[t.detach() for t in tensors] for tensors in found]


def kinds(report):
    return {event.kind for event in report.events}


def check(function, *inputs, fuses=True, orders=2, **tolerances):
    """`fuses`: whether no row may be stored for each edge; None if that does not matter."""
    expected = derivatives(function, inputs, orders)
    with ew.fusion_report() as report:
        found = derivatives(fast(function), inputs, orders)
    assert_close(found, expected, equal_nan=True, **tolerances)
    assert fuses is None or (kinds(report) == {"fused"}) == fuses, str(report)
    return report
