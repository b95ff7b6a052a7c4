"""Scenes for test_devices.py. CPU tensors pose as card 1's, while a fake `torch.cuda` says that
card 0 is the current one. The fake driver can run kernels on them: its memory is the host's too."""

import copy
import ctypes
import gc
import os
import pickle
import signal
import sys
import types

import pytest
import torch

import edgewise as ew
from edgewise import _C, _arrays, _devices
from edgewise.fusion import _costs
from edgewise.ops import _routes

FIELDS = (
    "calls launches compilations side_launches waits device_waits allocations streams events "
    "contexts until_failure last_card last_stream miscompute foreign"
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
