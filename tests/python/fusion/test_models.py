"""What can be done with an accelerated model, and the other ways to a fused message."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as f
from fusing import (
    DST,
    EDGES,
    NODES,
    SRC,
    check,
    derivatives,
    ends,
    fast,
    floats,
    kinds,
    reduced,
    summed,
)
from torch.testing import assert_close

import edgewise as ew
import ranks
from edgewise.compat import dgl, torch_scatter
from edgewise.fusion import _costs

FIXTURE = Path(__file__).parents[1] / "data" / "plan-format-2.plan"
everything = pytest.mark.usefixtures("fuse_everything")


class Filtered(torch.nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.mix, self.filter = torch.nn.Linear(2 * width, width), torch.nn.Linear(3, width)

    def forward(self, x, edge_index, basis):
        weights = f.silu(self.filter(basis))
        src, dst = edge_index[0], edge_index[1]
        m = self.mix(torch.cat([x[src], x[dst]], 1)).tanh() * weights
        return x + torch.zeros_like(x).index_add_(0, dst, m)


def inputs_for(nodes=NODES, edges=EDGES, width=16):
    return torch.randn(nodes, width), ends(nodes, edges), torch.randn(edges, 3)


def twins():
    return ew.accelerate(copy.deepcopy(plain := Filtered())), plain


@everything
def test_copies_and_pickles_stay_accelerated():
    (model, plain), inputs = twins(), inputs_for()
    assert (type(model), repr(model), list(model.state_dict())) == (
        Filtered,
        repr(plain),
        list(plain.state_dict()),
    )
    for other in (ew.accelerate(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        with ew.fusion_report() as report:
            assert_close(other(*inputs), plain(*inputs))
        assert str(report) == "Filtered\n  fused   sum of [23, 16]"
    with pytest.raises(TypeError, match=r"torch\.nn\.Module, got function"):
        ew.accelerate(summed)


@everything
def test_compile_and_export():
    (model, plain), inputs, other = twins(), inputs_for(), inputs_for()
    other[1].copy_(other[1].flip(0))
    for traced in (
        torch.compile(model, backend="aot_eager", fullgraph=True),
        torch.export.export(model, inputs).module(),
    ):
        assert_close(traced(*inputs), plain(*inputs))
        assert_close(traced(*other), plain(*other))


@everything
def test_a_compiled_part_may_be_given_a_promise():
    part = torch.compile(lambda m: m.sin() * 2, backend="aot_eager")
    check(lambda x: summed(part(x[SRC] * x[DST])), floats(NODES, 3), fuses=None, orders=1)


def _train_on_a_rank():
    ew.distributed.init(timeout=ranks.PATIENCE)
    _costs.fewest_elements = 0
    torch.manual_seed(0)
    grads, (ours, plain) = [], twins()
    torch.manual_seed(torch.distributed.get_rank())
    inputs = inputs_for()
    with ew.fusion_report() as report:
        for model in map(torch.nn.parallel.DistributedDataParallel, (ours, plain)):
            for _ in range(2):
                model(*inputs).square().sum().backward()
            grads.append([parameter.grad for parameter in model.parameters()])
    return grads, kinds(report)


def test_distributed_data_parallel():
    for grads, found in ranks.launch(2, _train_on_a_rank):
        assert_close(*grads, rtol=1e-4, atol=1e-4)
        assert found == {"fused"}


def planned(x, basis):
    w = torch.linspace(-1, 1, 16 * 35).sin().view(16, 35)
    src, dst = torch.arange(EDGES) % 5, torch.arange(EDGES) * 3 % 6
    m = f.linear(torch.cat([x[src], x[dst], basis], 1), w).exp().log1p()
    wide = dst[:, None].expand_as(m)
    return torch.zeros_like(x).index_add_(0, dst, m) + m.new_zeros(x.shape).scatter_reduce_(
        0, wide, m, "amax", include_self=False
    )


@everything
def test_a_plan_holds_fused_messages(tmp_path):
    x, _, basis = inputs_for()
    plan = ew.plan.compile(fast(planned), torch.zeros_like(x), torch.zeros_like(basis))
    plan.save(tmp_path / "fused.plan")
    assert "fused" in str(plan)
    for each in (plan, ew.plan.load(tmp_path / "fused.plan"), ew.plan.load(FIXTURE)):
        assert_close(each(x, basis), planned(x, basis))


def test_only_large_gathers_are_captured():
    model = ew.accelerate(Filtered())
    for sizes, expected in (((NODES, EDGES), {"skipped"}), ((500, 70_000), {"fused"})):
        with ew.fusion_report() as report:
            model(*inputs_for(*sizes))
        assert kinds(report) == expected


@everything
def test_the_report_says_what_stopped_it_and_where():
    model = ew.accelerate(torch.nn.Sequential(fast(lambda x: summed(x[SRC].cumsum(1)))))
    line = sys._getframe().f_lineno - 1
    with ew.fusion_report() as report:
        model(torch.ones(NODES, 3))
    assert str(report) == f"0 (Calling)\n  stored  [23, 3] for cumsum, at {__file__}:{line}"


def test_no_tensor_has_a_row_for_each_edge():
    model, inputs = ew.accelerate(Filtered(32)), inputs_for(300, 70_000, 32)
    model(*inputs).sum().backward()
    with torch.profiler.profile(profile_memory=True) as profile:
        model(*inputs).sum().backward()
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    assert 0 < largest <= inputs[2].nbytes


@everything
@pytest.mark.parametrize("reducer", ["sum", "mean", "max"])
def test_dgls_message_functions(reducer):
    def model(x, e):
        g = dgl.graph((SRC, DST), num_nodes=NODES)
        g.ndata["x"], g.edata["e"] = x, e
        g.apply_edges(dgl.function.u_add_v("x", "x", "both"))
        g.update_all(
            lambda edges: {"m": (edges.data["both"] * edges.data["e"]).sigmoid() * edges.src["x"]},
            getattr(dgl.function, reducer)("m", "out"),
        )
        return g.ndata["out"]

    check(model, floats(NODES, 3), floats(EDGES, 1), fuses=reducer != "max")


@everything
@pytest.mark.parametrize("how", ["sum", "mean"])
def test_torch_scatter(how):
    check(
        lambda x: torch_scatter.scatter(x[SRC] * x[DST], DST, 0, dim_size=NODES, reduce=how),
        floats(NODES, 3),
    )


def gate(u, v, e):
    return torch.sigmoid(u["q"] + v * e) * u["v"]


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", ("min", "sum"), None])
def test_a_message_as_a_function(reduce):
    graph, inputs = (
        ew.Graph(SRC, DST, NODES),
        (floats(NODES, 3), floats(NODES, 3), floats(EDGES, 1)),
    )

    def ours(x, y, e):
        return ew.aggregate(graph, gate, src={"q": x, "v": y}, dst=y, edge=e, reduce=reduce)

    def plain(x, y, e):
        m = gate({"q": x[SRC], "v": y[SRC]}, y[DST], e)
        ways = [reduce] if isinstance(reduce, str) else reduce or ()
        return [reduced(m, {"max": "amax", "min": "amin"}.get(way, way)) for way in ways] or m

    with ew.fusion_report() as report:
        assert_close(derivatives(ours, inputs, 2), derivatives(plain, inputs, 2))
    assert kinds(report) == {"fused" if reduce else "stored"}
    jacobians = [torch.func.jacrev(model)(*inputs) for model in (ours, plain)]
    assert_close(*map(torch.utils._pytree.tree_leaves, jacobians))
    graph.prepare()
    assert_close(torch.compile(ours, backend="aot_eager")(*inputs), ours(*inputs))


def test_a_function_on_hard_graphs_and_bad_arguments():
    x = floats(3, 2)
    for src in ([], [1]):
        out = ew.aggregate(ew.Graph(src, src, 3), torch.exp, src=x, reduce="max")
        assert_close(out, x.exp() * torch.tensor([[0], [len(src)], [0]]))
    graph = ew.Graph([0, 1], [1, 2], 3)
    with pytest.raises(ValueError, match="must have 3 rows"):
        ew.aggregate(graph, torch.exp, src=x[:2])
    with pytest.raises(ValueError, match=r"must return 2 rows, one for each edge, got shape \[\]"):
        ew.aggregate(graph, torch.sum, src=x)
    with pytest.raises(ValueError, match="reduce must be one of"):
        ew.aggregate(graph, torch.exp, src=x, reduce="prod")
    assert not torch._C._len_torch_function_stack()


def test_named_kernels_can_share_ties():
    graph, x = (
        ew.Graph([0, 1, 2], [0, 0, 0], 3),
        torch.tensor([[0.0], [0.0], [-1.0]], requires_grad=True),
    )

    def largest(x):
        return ew.ops.gspmm(graph, "copy_lhs", "max", x, None, ties="share").sum()

    for grad in (torch.autograd.grad(largest(x), x)[0], torch.func.grad(largest)(x)):
        assert grad.flatten().tolist() == [0.5, 0.5, 0]


SCRIPT = """
import os, sys
assert "torch" not in sys.modules
import torch

class Net(torch.nn.Module):
    def forward(self, x, src, dst):
        return torch.zeros_like(x).index_add_(0, dst, x[src].sin() * x[dst])

inputs = torch.randn(1000, 32), *torch.randint(1000, (2, 40_000))
net = Net()
for _ in range(2):
    torch.testing.assert_close(net(*inputs), net.forward(*inputs), rtol=1e-4, atol=1e-4)
print(os.environ["HIDDEN"])
"""


def test_a_script_that_is_not_edited(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "sitecustomize.py").write_text("import os; os.environ['HIDDEN'] = 'ran'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    command = [
        sys.executable,
        "-m",
        "edgewise",
        "run",
        "--accelerate",
        "--report",
        tmp_path / "train.py",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("ran\n", "Net\n  fused   sum of [40000, 32]\n")
