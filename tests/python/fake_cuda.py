"""Scenes for test_devices.py. CPU tensors pose as card 1's, while a fake `torch.cuda` says that
card 0 is the current one. The fake driver can run kernels on them: its memory is the host's too."""

import contextlib
import copy
import ctypes
import gc
import os
import pickle
import signal
import sys
import tempfile
import types

import pytest
import torch
from torch.testing import assert_close

import edgewise as ew
from edgewise import _C, _arrays, _devices
from edgewise.fusion import _costs
from edgewise.ops import _routes

FIELDS = (
    "calls launches compilations side_launches waits device_waits allocations streams events "
    "contexts until_failure last_card last_stream miscompute foreign uploaded downloaded"
)


class Books(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in FIELDS.split()]


driver = ctypes.CDLL(os.environ["EDGEWISE_CUDA"], ctypes.RTLD_GLOBAL)
driver.fake_stream.restype = ctypes.c_void_p
books = Books.in_dll(driver, "fake_cuda")
books.foreign = True
streams = [driver.fake_stream(0), driver.fake_stream(1)]
shared = []


class Posing(_devices.Adapter):
    def index(self, device):
        return super().index(torch.device("cuda", 1))

    def empty(self, size, index):
        assert index == 1
        return torch.empty(size, dtype=torch.uint8, device="cpu")

    def share(self, buffer, index):
        super().share(types.SimpleNamespace(record_stream=shared.append), index)


def pose():
    torch.cuda.current_device = lambda: 0
    torch.cuda.is_current_stream_capturing = lambda: False
    torch.cuda.current_stream = lambda index: types.SimpleNamespace(cuda_stream=streams[index])
    _devices.ADAPTERS["cpu"] = Posing("cuda", "cuda")
    route = _C.route
    _C.route = lambda on_device, *inputs: route(True, *inputs) if on_device else _routes.DISPATCHER


def step(layer, g, x):
    torch.manual_seed(1)
    layer, x = copy.deepcopy(layer), x.clone().requires_grad_()
    out = ew.ops.scatter(layer(g, x).flatten(1), torch.arange(len(x)) % 3, 3, "max")
    out.square().sum().backward()
    return [out, x.grad, *(parameter.grad for parameter in layer.parameters())]


def operators(ends, layer, x, want):
    g = ew.Graph(*ends, 12)
    device = _devices.find(g.device)
    torch.testing.assert_close(step(layer, g, x), want)
    assert (books.last_card, books.last_stream) == (1, streams[1])
    assert books.side_launches
    assert books.allocations == books.device_waits == books.contexts == len(shared) == 0
    assert g.csc()[2].tolist() == ends[1].argsort(stable=True).tolist()
    assert ew.Graph.from_csr(*g.csr()[:2]).edges()[0].tolist() == sorted(ends[0].tolist())
    assert g.in_degrees().tolist() == ends[1].bincount().tolist()

    streams[1] = driver.fake_stream(1)
    torch.testing.assert_close(step(layer, g.prepare(), x), want)
    assert {stream.cuda_stream for stream in shared} == {books.last_stream} == {streams[1]}
    if hasattr(torch.library, "register_autograd"):
        launches, want_sum = books.launches, torch.zeros_like(x).index_add(0, ends[1], x[ends[0]])
        _arrays.export_from(
            device, g._storage.handle, g._storage.counts()
        )  # whose end must not end the first
        compiled = torch.compile(ew.ops.copy_u_sum, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(compiled(g, x), want_sum, atol=1e-4, rtol=1e-4)
        assert books.launches == launches + 3  # so the graph was found, not built again
        torch._dynamo.reset()
    assert torch.equal(ew.plan.Operator("activation")(x, attrs=[0, 0, 0]), x.relu())
    assert torch.equal(torch.stack(pickle.loads(pickle.dumps(g)).edges()), ends)
    assert g.reverse().out_edges([3]).tolist() == (ends[1] == 3).nonzero().flatten().tolist()

    with pytest.raises(ValueError, match=r"dst of edge 1 must be in \[0, 2\), got 2"):
        ew.Graph([0, 1], [1, 2], 2)
    made_inside = torch.func.grad(lambda x: ew.ops.copy_u_sum(ew.Graph(*ends, 12), x).sum())(x)
    assert made_inside[:, 0].tolist() == ends[0].bincount().tolist()

    moved = g.to("meta")
    assert moved._storage.handle is not g._storage.handle
    interruptions = [signal.SIGINT]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

    def release(address, stream):
        if interruptions:
            signal.raise_signal(interruptions.pop())
        _devices.Device.release(device, address, stream)

    device.release = release
    with pytest.raises(KeyboardInterrupt):
        ew.ops.copy_u_sum(g, x)

    def refuse(size, index):
        raise torch.cuda.OutOfMemoryError("no room")

    device._adapter.empty = refuse
    with pytest.raises(torch.cuda.OutOfMemoryError, match="no room"):
        ew.Graph([0, 1], [1, 0], 2)
    del g, moved
    gc.collect()
    assert not device._buffers


class Gated(torch.nn.Module):
    def forward(self, x, src, dst):
        return torch.zeros_like(x).index_add_(0, dst, (x[src] + x[dst]).sigmoid() * x[src])


def fused(ends, layer, x, want):
    _costs.fewest_elements, results = 0, []
    model, x = ew.accelerate(Gated()), x.requires_grad_()
    for call, edges in ((model.forward, ends), (model, ends.flip(0)[:, 1:]), (model, ends)):
        before = books.launches, books.compilations
        with ew.fusion_report() as report:
            out = call(x, *edges)
        results.append((out, torch.autograd.grad(out.square().sum(), x)))
    torch.testing.assert_close(results[0], results[2], atol=1e-3, rtol=1e-4)
    assert [event.kind for event in report.events] == ["fused"]
    assert books.launches > before[0]
    assert books.compilations == before[1]  # for another graph, of another size


@contextlib.contextmanager
def costs():
    """Our launches; our waits and PyTorch's calls that would wait; bytes to or from the host."""
    found, read = types.SimpleNamespace(), []
    before = books.launches, books.waits, books.uploaded + books.downloaded
    tolist = torch.Tensor.tolist
    torch.Tensor.tolist = lambda tensor: read.append(tensor.nbytes) or tolist(tensor)
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        yield found
    del torch.Tensor.tolist
    waiting = {
        f"aten::{name}" for name in ("item", "equal", "nonzero", "bincount", "masked_select")
    }
    calls = [e for e in profile.function_events if e.name in waiting]
    # The sizes of a batch's few parts are on the host.
    calls = [e for e in calls if e.name != "aten::equal" or e.input_shapes[0] > [3]]
    # Inside one of its CPU kernels, PyTorch reads its own scalars.
    outer = ("aten::is_nonzero", "aten::index")
    calls = [
        e
        for e in calls
        if not e.cpu_parent or e.cpu_parent.name in outer or "::" not in e.cpu_parent.name
    ]
    found.launches = books.launches - before[0]
    found.waits = books.waits - before[1] + len(read) + len(calls)
    found.copied = books.uploaded + books.downloaded - before[2] + sum(read)


FEW_BYTES = 256


def gradients(model, x, *more):
    x = x.clone().requires_grad_()
    out = model(x, *more)
    return out, *torch.autograd.grad(out.square().sum(), [x, *model.parameters()])


def mini_batches(ends, layer, x, want):
    from edgewise.compat._names import supply_torchscript

    supply_torchscript()
    from torch_geometric import nn as pyg

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(
                [pyg.GCNConv(8, 8), pyg.GATConv(8, 4, 2), pyg.SAGEConv(8, 8)]
            )

        def forward(self, x, edge_index, batch):
            for layer in self.layers:
                x = layer(x, edge_index).tanh()
            x = Gated()(x, *edge_index)
            return x.new_zeros(4, 8).index_add_(0, batch, x)

    _costs.fewest_elements, plain = 0, Model()
    model = ew.accelerate(copy.deepcopy(plain))
    gradients(model, x, ends, torch.arange(12) // 3)
    for repeat in range(3):
        if repeat < 2:
            given = torch.randn(60, 8), torch.randint(60, (2, 500)), torch.arange(60) // 15
        else:
            given[1].data.copy_(given[1].roll(1, 1))
        with costs() as new:
            found = gradients(model, *given)
        assert_close(found, gradients(plain, *given), atol=1e-3, rtol=1e-3)
        with costs() as again:
            gradients(model, *given)
        # A write that leaves no trace is found by the first wait, and needs another.
        assert (new.waits, again.waits) == (1 if repeat < 2 else 3, 1), (new, again)
        assert new.copied < FEW_BYTES, new
        assert new.launches <= 30, (new, again)
        assert again.launches <= 10, (new, again)


def derived(ends, layer, x, want):
    def derive(g, other):
        yield 0, g.add_self_loops
        yield 0, g.reverse
        yield 0, lambda: ew.batch([g, other, g])
        yield 0, lambda: ew.batch([g, other]).add_self_loops()
        yield 1, g.remove_self_loops
        yield 1, lambda: ew.batch([other, g]).remove_self_loops()
        yield 1, lambda: g.subgraph(torch.tensor([7, 3, 1, 9]))
        yield 1, lambda: g.subgraph([5, 3], [3, 0, 11])
        yield 1, lambda: g.edge_subgraph(torch.tensor([399, 0, 0, 17]))

    def described(made):
        g, *ids = made if isinstance(made, tuple) else (made,)
        sums = ew.ops.copy_u_sum(g, torch.arange(g.num_src * 4.0).view(-1, 4))
        return [g.edges(), g.csr(), ids, sums, g._part_sizes(), g.is_bipartite]

    graphs = [ew.Graph(*ends, 12), ew.Graph([], [], 2)]
    posing = _devices.ADAPTERS.pop("cpu")
    on_host = [ew.Graph(*ends, 12), ew.Graph([], [], 2)]
    expected = [make() for _, make in derive(*on_host)]
    _devices.ADAPTERS["cpu"] = posing
    for (waits, make), other in zip(derive(*graphs), expected, strict=True):
        with costs() as cost:
            made = make()
        assert cost.waits == waits, cost
        assert cost.copied < FEW_BYTES, cost
        assert_close(described(made), described(other))
    with pytest.raises(ValueError, match="again"):
        graphs[0].subgraph([1, 1])
    for bad in (lambda g: g.subgraph([12]), lambda g: g.edge_subgraph([400])):
        with pytest.raises(ValueError, match="must be in"):
            bad(graphs[0])
    step(layer, graphs[0], x)
    with costs() as cost:
        gradients(torch.nn.Identity(), layer(ew.Graph(*ends, 12).add_self_loops(), x).detach())
    assert cost.waits == 1, cost
    assert cost.copied < FEW_BYTES, cost


def scatters(ends, layer, x, want):
    value = torch.randn(3000, 8, requires_grad=True)
    index, grad = torch.randint(1000, (3000,)), torch.randn(1000, 8)
    ew.ops.scatter(x, torch.arange(12), 12)
    for ids, launches in ((index, 12), (index, 1), (index.sort()[0], 6)):
        with costs() as forward:
            out = ew.ops.scatter(value, ids, 1000)
        with costs() as backward:
            (by_value,) = torch.autograd.grad(out, value, grad)
        assert (forward.launches, forward.waits) == (launches, 1), forward
        assert (backward.launches, backward.waits) == (1, 0), backward
        assert_close((out, by_value), (grad.new_zeros(1000, 8).index_add(0, ids, value), grad[ids]))
    index.data.copy_(index.flip(0))
    assert_close(
        ew.ops.scatter(value, index, 1000), torch.zeros(1000, 8).index_add(0, index, value)
    )
    assert_close(ew.ops.gather(grad, index), grad[index])
    with pytest.raises(ValueError, match=r"index\[2\] must be in"):
        ew.ops.scatter(value[:3], torch.tensor([0, 1, 5]), 2)


def plans(ends, layer, x, want):
    g, layer = ew.Graph(*ends, 12), layer.eval()
    plan = ew.plan.compile(layer, g, torch.zeros_like(x))
    with tempfile.TemporaryDirectory() as folder:
        plan.save(f"{folder}/gat.plan")
        loaded = ew.plan.load(f"{folder}/gat.plan", streams=2)
    misaligned = torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x)
    for run in (plan, loaded):
        run(x)
        with costs() as cost:
            out = run(misaligned)
        assert cost.launches, cost
        assert not cost.waits, cost
        assert not cost.copied, cost
        assert "cuda:1" in str(run)
        assert_close(out, layer(g, x))


def mismatch(ends, layer, x, want):
    books.miscompute = True
    with pytest.warns(
        RuntimeWarning, match="cuda:1 gives wrong results.*using PyTorch's operations"
    ):
        torch.testing.assert_close(step(layer, ew.Graph(*ends, 12), x), want)
    os.environ["EDGEWISE_STRICT"] = "1"
    with pytest.raises(RuntimeError, match="EDGEWISE_STRICT"):
        step(layer, ew.Graph(*ends, 12), x)


def main():
    torch.manual_seed(0)
    ends = torch.randint(12, (2, 400))
    ends[1, :300] = 3
    layer, x = ew.nn.GATConv(8, 16, 2, attn_drop=0.3), torch.randn(12, 8)
    want = step(layer, ew.Graph(*ends, 12), x)
    pose()
    globals()[sys.argv[1]](ends, layer, x, want)
    print("passed")


if __name__ == "__main__":
    main()
