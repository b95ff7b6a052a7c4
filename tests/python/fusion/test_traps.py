"""Programs on which a lazy capture could lose a gradient, give a stale value or raise an error."""

import copy
import functools
import gc
import pickle
import threading

import pytest
import torch
import torch.nn.functional as f
from fusing import (
    DST,
    EDGES,
    NODES,
    SRC,
    Calling,
    check,
    derivatives,
    fast,
    floats,
    kinds,
    reduced,
    summed,
)
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import edgewise as ew
from edgewise.fusion import _lowering

pytestmark = pytest.mark.usefixtures("fuse_everything")


class Tripled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 3 * grad * ctx.saved_tensors[0]


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.view_as(x))
    backward = staticmethod(lambda ctx, grad: -grad)


class StraightThrough(torch.autograd.Function):
    """It never looks at what its gradient goes to."""

    forward = staticmethod(lambda ctx, hard, soft: hard.clone())
    backward = staticmethod(lambda ctx, grad: (None, grad))


bound_earlier = Tripled.apply


def message(x):
    return x[SRC] * x[DST].sin()


def hooked_module(x):
    inner = torch.nn.Tanh()
    inner.register_full_backward_hook(lambda module, given, out: (given[0] * 5,))
    return summed(inner(message(x)))


def hooked(when, view=False):
    def model(x):
        m = message(x)
        tapped = m[:, 1:] if view else m
        if when == "before":
            tapped.register_hook(lambda grad: grad * 7)
        later = tapped.cos()
        if when == "between":
            tapped.register_hook(lambda grad: grad * 7)
        out = summed(later) + summed(m)[:, :1]
        out = out * 1
        if when == "after":
            tapped.register_hook(lambda grad: grad * 7)
        return out

    return model


def written_after_use(x):
    m = message(x)
    used = (m + 1).sin()
    m[:, 0] = 0
    return summed(used) + summed(m)


def written_through_a_view(x):
    m = x[SRC] + x[DST]
    left, doubled = m[:, :2], m * 2
    left.mul_(3)
    m += 1
    return summed(m + doubled), summed(left)


def source_written(write, when):
    def model(x):
        own = x * 1
        early = own.detach().numpy() if write == "numpy" else own.data
        writes = {
            "in place": lambda: own.mul_(2),
            "data": lambda: own.data.mul_(2),
            "an earlier data": lambda: early.mul_(2),
            "numpy": lambda: early.__imul__(2),
        }
        m = own[SRC].sin()
        if when == "before the scatter":
            writes[write]()
        out = summed(m * x[DST]) * 1
        if when == "after it":
            writes[write]()
        return out + summed(own[SRC].cos())

    return model


def index_written(write):
    def model(x):
        index = SRC.clone()
        early = index.numpy() if write == "numpy" else index.data
        first = x.detach()[index] * x[DST]
        {
            "in place": lambda: index.copy_(DST),
            "data": lambda: early.copy_(DST),
            "numpy": lambda: early.fill(1),
        }[write]()
        return summed(first + x.detach()[index])

    return model


def forces(x):
    vectors = x[SRC] - x[DST]
    lengths = (vectors.square().sum(-1, keepdim=True) + 1).sqrt()
    energy = summed(lengths.cos() * x[SRC].detach()).square().sum()
    (by_edge,) = torch.autograd.grad(energy, vectors, create_graph=True)
    return energy, summed(by_edge) - summed(by_edge, SRC)


def forces_of_a_new_leaf(x):
    vectors = (x[SRC] - x[DST]).detach().requires_grad_()
    energy = summed(vectors.sin() * x[SRC]).square().sum()
    return torch.autograd.grad(energy, vectors, create_graph=True)


def hessian_by_edge(x):
    vectors = x[SRC] - x[DST]
    (by_node,) = torch.autograd.grad(summed(vectors.sin()).square().sum(), x, create_graph=True)
    return torch.autograd.grad(by_node.square().sum(), vectors, create_graph=True)


def partly_without_gradient(x):
    m = message(x)
    with torch.no_grad():
        fixed, part, total = m * 2, m[:, :1], summed(m)
    return summed(m * fixed * part.detach()) + total


def used_twice(x):
    m = message(x)
    return m, summed(m), m.cumsum(0)


def sum_used_before_its_mean(x):
    total = summed(message(x))
    mean = total / summed(torch.ones(EDGES, 1, dtype=x.dtype)).clamp(min=1)
    total.register_hook(lambda grad: grad * 7)
    return mean


def long_chain(x):
    m = x[SRC]
    for at in range(150):
        m = (m + x[DST] * (at % 3)).sin()
    return summed(m)


TRAPS = {
    "a custom function": lambda x: summed(Tripled.apply(message(x))),
    "an apply that was bound earlier": lambda x: summed(bound_earlier(message(x))),
    "a function that returns a view": lambda x: summed(Reversed.apply(message(x)).sin()),
    "a function of a view": lambda x: summed(Tripled.apply(message(x)[:, 1:])),
    "a function of a reduction": lambda x: Tripled.apply(summed(message(x))),
    "a straight-through estimator": lambda x: summed(
        StraightThrough.apply(torch.ones(EDGES, 3, dtype=x.dtype), message(x))
    ),
    "a full backward hook": hooked_module,
    **{f"a hook {when} use": hooked(when) for when in ("before", "between", "after")},
    **{f"a hook on a view {when} use": hooked(when, view=True) for when in ("before", "after")},
    "a write after use": written_after_use,
    "a write through a view": written_through_a_view,
    **{
        f"the source written by {write} {when}": source_written(write, when)
        for write in ("in place", "data", "an earlier data", "numpy")
        for when in ("before the scatter", "after it")
    },
    **{
        f"the index written by {write}": index_written(write)
        for write in ("in place", "data", "numpy")
    },
    "the result written": lambda x: summed(message(x)).add_(x).relu_(),
    "forces": forces,
    "forces of a new leaf": forces_of_a_new_leaf,
    "a Hessian by edge": hessian_by_edge,
    "no_grad": partly_without_gradient,
    "a message that is returned too": used_twice,
    "a sum that is used before its mean": sum_used_before_its_mean,
    "negative ids": lambda x: summed(x[SRC - NODES] * x[DST]),
    "a mask": lambda x: summed(message(x)[SRC > 1], DST[SRC > 1]),
    "three indices": lambda x: summed(message(x) * x[SRC.flip(0)], DST.flip(0)),
    "rows that move": lambda x: summed(message(x).view(-1)[:EDGES]) + summed(message(x).T[0]),
    "broadcasting along the edges": lambda x: (
        (x[SRC, None] * x[DST]).sum(1) + (x[:, 0][SRC] * x[DST][:, :1]).sum(1, True)
    ),
    "mixed dtypes": lambda x: summed(
        x.float()[SRC].detach() * x[DST] * SRC[:, None] + (DST > 2)[:, None]
    ),
    "a long chain": long_chain,
    "an out argument": lambda x: summed(
        x[SRC] * torch.mul(x[DST].detach(), 2, out=torch.empty(EDGES, 3, dtype=x.dtype))
    ),
    "values read by Python": lambda x: (
        summed(x[SRC]) * message(x).tolist()[0][0] * float(message(x).detach().numpy()[1, 1])
    ),
    "a copy": lambda x: summed(
        x[SRC]
        * copy.deepcopy(message(x).detach())
        * pickle.loads(pickle.dumps(message(x).detach()))
    ),
    "a gather of a gather": lambda x: summed(message(x)[SRC] * x[DST]),
    "a view of a reduction": lambda x: (
        summed(message(x)).view(-1)[2:] * reduced(message(x), "amax").detach().sum()
    ),
}


@pytest.mark.parametrize("name", TRAPS)
def test_the_plain_programs_values_and_gradients(name):
    # A hook would run in each order of the gradient, on terms that depend on how that is written.
    check(TRAPS[name], floats(NODES, 3), fuses=None, orders=1 if "hook" in name else 2)


def test_a_retained_gradient():
    x, kept = floats(NODES, 3), []

    def model(x):
        kept.append(message(x))
        return summed(kept[-1].sin()).square().sum()

    for call in (model, fast(model)):
        loss = call(x)
        kept[-1].retain_grad()
        loss.backward()
    assert_close(kept[1].grad, kept[0].grad)
    assert_close(kept[1], kept[0])
    assert repr(kept[1].detach()) == repr(kept[0].detach())


def test_an_input_may_be_refilled_before_the_backward_pass():
    w, grads = floats(3), []
    for make in (Calling, fast):
        x = torch.arange(NODES * 3.0, dtype=torch.float64).view(NODES, 3)
        loss = make(lambda x: summed((x[SRC] + w).sin()))(x).sum()
        x.zero_()
        grads.append(torch.autograd.grad(loss, w))
    assert_close(*grads)


def test_torchscript():
    script = getattr(torch.jit, "script", None) or torch.jit._script.script
    unit = (
        torch.jit.CompilationUnit("def g(a):\n  return a.tanh() * a[:, :1]\n") if script else None
    )
    check(lambda x: summed(unit.g(message(x))), floats(NODES, 3), fuses=False)


def test_dropout_of_a_promise_that_is_used_twice():
    def model(x):
        m = f.dropout(x[SRC], 0.5)
        return (
            summed(m) * 1,
            summed(m * 1) * 1,
            summed(m.clone().cumsum(1).diff(dim=1, prepend=m[:, :1] * 0)),
        )

    first, *others = fast(model)(floats(NODES, 3))
    assert_close(others, [first] * 2)


def test_inference_mode():
    x = floats(NODES, 6)

    def model(x):
        own = x * 1
        m = own[SRC].view(-1, 2, 3).transpose(1, 2).reshape(-1, 6).chunk(2, 1)[0]
        own.zero_()
        return summed(m * x[DST][:, 3:]), m

    with torch.inference_mode(), ew.fusion_report() as report:
        assert_close(fast(model)(x), model(x))
    assert "fused" in kinds(report)
    check(lambda x: summed(message(x)), x)


class Layer(torch.nn.Module):
    def __init__(self, rate=0.0):
        super().__init__()
        self.lin, self.rate = torch.nn.Linear(6, 3).double(), rate

    def forward(self, x):
        return summed(f.dropout(self.lin(torch.cat([x[SRC], x[DST]], 1)).sin(), self.rate))


class Checkpointed(torch.nn.Module):
    def __init__(self, what, reentrant, rate):
        super().__init__()
        self.layer, self.what, self.reentrant = Layer(rate), what, reentrant

    def forward(self, x):
        kept = (
            (lambda f, *a: f(*a))
            if self.reentrant is None
            else lambda f, *a: checkpoint(f, *a, use_reentrant=self.reentrant)
        )
        if self.what == "a module":
            return kept(self.layer, self.layer(x))
        if self.what == "a function":
            return kept(self.layer.forward, self.layer(x))
        return self.layer(summed(kept(lambda m: m.tanh() * m, message(x))))


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("what", ["a module", "a function", "a promise"])
def test_checkpoints(what, reentrant):
    """With dropout, whose gradient is right only if the second run draws as the first did."""
    model, x = ew.accelerate(Checkpointed(what, reentrant, 0.5)), floats(NODES, 3)
    direction = torch.randn_like(x)

    def loss(x):
        torch.manual_seed(3)
        return model(x).square().sum()

    with ew.fusion_report() as report:
        loss(x).backward()
    assert "fused" in kinds(report)
    slope = (loss(x + 1e-6 * direction) - loss(x - 1e-6 * direction)) / 2e-6
    assert_close((x.grad * direction).sum(), slope.detach(), rtol=1e-5, atol=1e-7)


def test_saved_tensor_hooks_see_no_promise():
    seen = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: seen.append(t) or t.clone(), lambda t: t
    ):
        found = derivatives(fast(lambda x: summed(message(x))), [x := floats(NODES, 3)], 1)
    assert_close(found, derivatives(lambda x: summed(message(x)), [x], 1))
    assert {type(t) for t in seen} == {torch.Tensor}


@pytest.mark.parametrize(
    "transform",
    [
        torch.func.jacrev,
        torch.func.jacfwd,
        lambda g: torch.func.hessian(lambda x: g(x).sum()),
        lambda g: lambda x: torch.func.vmap(g)(torch.stack([x, x * 2])),
        lambda g: lambda x: torch.autograd.functional.jacobian(g, x, vectorize=True),
        lambda g: (
            lambda x: torch.autograd.functional.hessian(lambda x: g(x).sum(), x, vectorize=True)
        ),
        lambda g: (
            lambda x: torch.func.vmap(functools.partial(torch.autograd.grad, g(x), x))(
                x.detach().expand(2, -1, -1)
            )
        ),
    ],
)
def test_transforms(transform):
    def model(x):
        return reduced(message(x), "amax") + summed(x[SRC]) + reduced(message(x), "mean")

    x = floats(NODES, 3)
    assert_close(transform(fast(model))(x), transform(model)(x))


def test_errors_are_pytorchs_and_come_at_the_same_call():
    x = floats(NODES, 3)
    for model in [
        lambda x: (x[SRC + 5], None),
        lambda x: x[SRC].new_zeros(2, 3).index_add_(0, DST, x[SRC]),
        lambda x: (x[SRC] + x[DST][:, :2], None),
        lambda x: (f.linear(x[SRC], torch.ones(3, 3)), None),
        lambda x: (x[SRC].sum(2), None),
        lambda x: (torch.cat([x[SRC], x[DST][:, None]], -1), None),
        lambda x: (x[SRC].view(-1, 2), None),
        lambda x: x[SRC][:, :1].add_(x[DST]),
        lambda x: x.index_add_(0, DST, x[SRC]),
    ]:
        with pytest.raises((RuntimeError, IndexError)) as plain:
            model(x)
        with pytest.raises(plain.type) as ours:
            fast(model)(x)
        assert str(ours.value).splitlines()[0] == str(plain.value).splitlines()[0]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_the_capture_ends_with_the_call(error):
    def model(x):
        message(x)
        raise error

    x = floats(NODES, 3)
    with pytest.raises(error):
        fast(model)(x)
    assert type(x[SRC]) is torch.Tensor
    assert type(fast(message)(x)) is torch.Tensor
    assert not torch._C._len_torch_function_stack()


def test_other_threads_and_modes_are_left_alone():
    def model(x):
        seen = []
        thread = threading.Thread(target=lambda: seen.append(type(x[SRC])))
        thread.start()
        thread.join()
        assert seen == [torch.Tensor]
        with torch.device("cpu"):
            return summed(message(x))

    check(model, floats(NODES, 3))


def test_a_step_leaves_nothing_for_the_collector(monkeypatch):
    """A cycle would hold each step's tensors until Python happened to look."""
    model, x = ew.accelerate(Layer()), floats(NODES, 3)
    model(x).sum().backward()
    gc.collect()
    monkeypatch.setattr(gc, "garbage", gc.garbage)
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        model(x).sum().backward()
        fast(forces)(x)[1].sum().backward()
        gc.collect()
        held = [
            thing for thing in gc.garbage if isinstance(thing, torch.Tensor | _lowering._Lowering)
        ]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not held
