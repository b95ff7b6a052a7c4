"""Training under PyTorch, on the emulator. CPU tensors pose as those of npu:1, and `torch.npu` is a
fake. That cannot be undone, so this file needs a process of its own: `make test-ascend`."""

import copy
import ctypes
import os
import types
from pathlib import Path

import pytest
import torch

import edgewise as ew
from edgewise import _C, _devices
from edgewise.ops._routes import DISPATCHER

BUILD = Path(os.environ.get("EDGEWISE_BUILD", Path(__file__).parents[2] / "build/release"))
NODES, WIDTH, HEADS, DEPTH = 40, 8, 4, 8
COUNTS = "launches uploads downloads stream_waits device_waits allocations streams events"


class Counts(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_int64) for name in f"{COUNTS} queued deepest".split()),
        ("last_stream", ctypes.c_void_p),
        ("log_lines", ctypes.c_int64),
    ]


# The one internal format here has a tensor's rows in reverse.
INTERNAL = []
formats = torch.library.Library("npu", "DEF")
formats.define("get_npu_format(Tensor x) -> int")
formats.define("npu_format_cast(Tensor x, int format) -> Tensor")
formats.impl(
    "get_npu_format",
    lambda x: 29 if any(x.data_ptr() == t.data_ptr() for t in INTERNAL) else 2,
    "CompositeImplicitAutograd",
)
formats.impl("npu_format_cast", lambda x, format: x.flip(0), "CompositeImplicitAutograd")


def internal(tensor):
    INTERNAL.append(tensor.flip(0))
    return INTERNAL[-1]


class Posing(_devices.NpuAdapter):
    def index(self, device):
        return 1

    def empty(self, size, index):
        return torch.empty(size, dtype=torch.uint8)

    def share(self, buffer, index):
        pass


class Npu:
    """The part of `torch.npu` that is used. As torch_npu does, it initialises ACL itself."""

    def __init__(self):
        self.acl = ctypes.CDLL(str(BUILD / "tests/ascend/libascendcl.so"))
        self.acl.acl_probe_pose()
        assert self.acl.aclInit(None) == self.acl.aclrtSetDevice(1) == 0
        self.stream = ctypes.c_void_p()

    def switch_stream(self):
        assert self.acl.aclrtCreateStream(ctypes.byref(self.stream)) == 0

    def current_stream(self, index):
        assert index == 1
        return types.SimpleNamespace(npu_stream=self.stream.value)

    def is_current_stream_capturing(self):
        return False

    def counts(self):
        counts = Counts()
        self.acl.acl_probe(ctypes.byref(counts))
        return counts


@pytest.fixture(scope="module")
def npu():
    return Npu()


@pytest.fixture
def pose(npu, monkeypatch):
    def pose():
        npu.switch_stream()
        monkeypatch.setenv("EDGEWISE_ACL", npu.acl._name)
        monkeypatch.setenv(
            "EDGEWISE_ASCEND_KERNELS", str(BUILD / "tests/ascend/libemulated_kernels.so")
        )
        monkeypatch.setenv("EDGEWISE_CACHE", os.devnull)
        monkeypatch.setenv("EDGEWISE_STRICT", "1")
        monkeypatch.setattr(torch, "npu", npu, raising=False)
        monkeypatch.setitem(_devices.ADAPTERS, "cpu", Posing("ascend", "npu"))
        # The short path for CPU tensors would take them for what they are.
        route = _C.route
        monkeypatch.setattr(
            _C, "route", lambda there, *inputs: route(True, *inputs) if there else DISPATCHER
        )

    return pose


class Gat(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = ew.nn.GATConv(WIDTH, DEPTH, HEADS, attn_drop=0.3)
        self.second = ew.nn.GATConv(HEADS * DEPTH, 3, 1)

    def forward(self, g, x, paths):
        return self.second(g, torch.nn.functional.elu(self.first(g, x).flatten(1)))


class Pagtn(torch.nn.Module):
    """Attention in which both the logit and the message depend on both ends and on the path."""

    def __init__(self):
        super().__init__()
        self.nodes = torch.nn.Linear(WIDTH, 4 * HEADS * DEPTH)
        self.paths = torch.nn.Linear(WIDTH, 2 * HEADS * DEPTH)
        self.score = torch.nn.Linear(DEPTH, 1)

    def forward(self, g, x, paths):
        nodes = self.nodes(x).view(-1, 4, HEADS, DEPTH).unbind(1)
        paths = self.paths(paths).view(-1, 2, HEADS, DEPTH).unbind(1)
        leaky = torch.nn.functional.leaky_relu
        logits = self.score(leaky(ew.ops.u_add_v(g, nodes[0], nodes[1]) + paths[0], 0.2))
        messages = leaky(ew.ops.u_add_v(g, nodes[2], nodes[3]) + paths[1], 0.2)
        return ew.ops.copy_e_sum(g, ew.ops.edge_softmax(g, logits) * messages) / NODES


def step(model, g, x, paths):
    torch.manual_seed(1)
    model.zero_grad()
    loss = (model(g, x, paths) - 1).square().mean()
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.1 * parameter.grad
    return [loss, *(parameter.grad for parameter in model.parameters())]


@pytest.mark.parametrize("kind", [Gat, Pagtn])
def test_training_matches_the_cpu_with_no_copy_and_no_wait(kind, npu, pose):
    torch.manual_seed(0)
    clique = torch.cartesian_prod(torch.arange(NODES), torch.arange(NODES))
    hub = torch.stack([torch.randint(NODES, (1100,)), torch.full((1100,), 3)], 1)
    ends = torch.cat([clique, hub])[torch.randperm(NODES * NODES + 1100)].T
    data, model = (torch.randn(NODES, WIDTH), torch.randn(ends.shape[1], WIDTH)), kind()
    g, twin = ew.Graph(*ends, NODES), copy.deepcopy(model)
    wanted = [step(twin, g, *data) for _ in range(3)]

    pose()
    g = ew.Graph(*ends, NODES)
    for want in wanted:
        npu.switch_stream()
        before = npu.counts()
        torch.testing.assert_close(step(model, g, *data), want)
        after = npu.counts()
        assert after.launches > before.launches + 8
        assert after.last_stream == npu.stream.value
        for name in ("uploads", "downloads", "stream_waits"):
            assert getattr(after, name) == getattr(before, name)
        assert after.device_waits == after.allocations == 0
    assert wanted[-1][0] < wanted[0][0]


def test_float64_is_refused(pose):
    pose()
    with pytest.raises(RuntimeError, match="Ascend910B4, has no float64: use float32"):
        ew.ops.copy_u_sum(ew.Graph([0], [0], 1), torch.ones(1, 2, dtype=torch.float64))


def test_structure_is_that_of_the_cpu(pose):
    def structure():
        g = ew.Graph(*ends, NODES)
        again = ew.Graph.from_csr(*g.csr()[:2], NODES)
        return [
            g.csr(),
            g.csc(),
            again.edges(),
            g.in_degrees(),
            g.out_edges([3, 1]),
            g.edge_ids(*ends[:, :9]),
            g.sort()[0].csc(),
            g.slice([5, 2])[0].csr(),
        ]

    torch.manual_seed(0)
    ends = torch.randint(NODES, (2, 5000))
    want = structure()
    pose()
    torch.testing.assert_close(structure(), want)


def test_tensors_in_an_internal_format_are_converted(pose):
    x, ends = torch.randn(5, 8), torch.tensor([[0, 1, 4], [1, 1, 0]])
    want = ew.ops.copy_u_sum(ew.Graph(*ends, 5), x)
    pose()
    g = ew.Graph(internal(ends[0]), ends[1], 5)
    for out in (
        ew.ops.copy_u_sum(g, internal(x)),
        torch.ops.edgewise.scatter(internal(x[ends[0]]), ends[1], None, 5, 0, 1)[0],
        ew.plan.Operator("scatter")(x[ends[0]], internal(ends[1]), attrs=[5, 0])[0],
    ):
        torch.testing.assert_close(out, want)


def test_the_queue_is_drained_after_the_last_allocation(npu, pose, monkeypatch):
    """An allocation may queue a fill in torch_npu, and fetching the stream sends it."""
    pose()
    x, lengths, events = torch.randn(5, 8), torch.tensor([2, 2, 1]), []
    ew.ops.segment_reduce(lengths, x)

    def noted(owner, name, event):
        original = getattr(owner, name)

        def call(*args, **kwargs):
            events.append((event, npu.counts().launches))
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, call)

    class Outputs(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("new_empty", "empty_like", "empty"):
                events.append((function.__name__, npu.counts().launches))
            return function(*args, **kwargs or {})

    noted(npu, "current_stream", "drain")
    with Outputs():
        ew.ops.segment_reduce(lengths, x)
    assert [event for event, _ in events] == ["new_empty", "drain", "empty", "drain"]
    assert len({launches for _, launches in events}) == 1 < npu.counts().launches - events[0][1]
