import concurrent.futures
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import edgewise as ew
from edgewise import _train, cli, io

EXAMPLES = Path(__file__).parents[2] / "examples"
FIXTURE = Path(__file__).parent / "data" / "plan-format-1.plan"


@pytest.fixture
def g():
    return ew.Graph(
        torch.randint(30, (200,)), torch.randint(30, (200,)), num_nodes=30
    ).add_self_loops()


@pytest.fixture(scope="module")
def centre_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("centre") / "libcentre.so"
    build = ["cc", "-shared", "-fPIC", "-I", ew.plan.include_dir(), EXAMPLES / "centre.c"]
    subprocess.run([*build, "-o", library], check=True)
    ew.plan.load_operators(library)
    return library


def mlp():
    return nn.Sequential(nn.Linear(6, 9), nn.BatchNorm1d(9), nn.ReLU(inplace=True), nn.Linear(9, 4))


LAYERS = {
    "gat": lambda: ew.nn.GATConv(6, 4, 3, attn_drop=0.5, residual=True, activation=F.elu),
    "gatv2": lambda: ew.nn.GATv2Conv(6, 4, 2),
    "dot": lambda: ew.nn.DotGatConv(6, 4, 2),
    "gcn": lambda: ew.nn.GraphConv(6, 4, activation=torch.tanh),
    "gcn widening": lambda: ew.nn.GraphConv(6, 16),
    "sage mean": lambda: ew.nn.SAGEConv(6, 4, "mean"),
    "sage gcn": lambda: ew.nn.SAGEConv(6, 4, "gcn"),
    "sage pool": lambda: ew.nn.SAGEConv(6, 4, "pool"),
    "gin": lambda: ew.nn.GINConv(mlp(), "max", init_eps=0.3),
    "mean readout": ew.nn.AvgPooling,
    "attention readout": lambda: ew.nn.GlobalAttentionPooling(nn.Linear(6, 1)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_gives_the_same_in_a_saved_plan(name, g, tmp_path):
    layer = LAYERS[name]().eval()
    ew.plan.compile(layer, g, torch.randn(30, 6)).save(tmp_path / "layer.plan")
    x = torch.randn(30, 6)
    for limits in ({}, {"streams": 1, "tasks_per_stream": 3}):
        torch.testing.assert_close(ew.plan.load(tmp_path / "layer.plan", **limits)(x), layer(g, x))


DENSE = {
    "arithmetic": lambda x: (1 - x) * -x / (2 + x.sigmoid()) - torch.add(x, x[0], alpha=3),
    "activations": lambda x: F.leaky_relu(x, 0.3) + F.selu(x) + F.relu6(x) + x.clamp(max=0.2),
    "reductions": lambda x: x.sum(0) + x.mean() + x.amax(1, keepdim=True) + x.amin((0, 1)),
    "softmax": lambda x: x.softmax(0) + x.T.softmax(0).T,
    "joins": lambda x: torch.stack([torch.cat([x, x[:, 1:3]], -1)] * 2, 1),
    "rows": lambda x: x[torch.tensor([4, 0, 4])].index_select(1, torch.tensor([2, 1])),
    "products": lambda x: torch.addmm(x[:, :5], x, x.T) @ x,
    "a view": lambda x: x.T[1:],
    "in place": lambda x: (x * 2).add_(1).relu_(),
}


@pytest.mark.parametrize("name", DENSE)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_dense_operations(name, dtype):
    example, x = torch.randn(2, 5, 7, dtype=dtype)
    torch.testing.assert_close(ew.plan.compile(DENSE[name], example)(x), DENSE[name](x))


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (torch.sin, "no operator for aten.sin"),
        (F.dropout, "random numbers"),
        (lambda x: x * x.sum().item(), "no operator"),
        (lambda x: torch.tensor(x.tolist()), "cannot read the elements"),
        (lambda x: (x * 2)[0].add_(1), "part of a tensor"),
        (lambda x: x.double(), "another dtype"),
    ],
)
def test_what_cannot_be_planned_is_refused(function, complaint):
    with pytest.raises(ValueError, match=complaint):
        ew.plan.compile(function, torch.ones(3, 2))


def test_a_run_checks_its_inputs():
    plan = ew.plan.compile(
        lambda x, index: ew.ops.scatter(x, index, 2), torch.ones(3, 2), torch.tensor([0, 1, 1])
    )
    with pytest.raises(ValueError, match=r"x must have shape \[3, 2\]"):
        plan(torch.ones(4, 2), torch.tensor([0, 1, 1]))
    with pytest.raises(ValueError, match="got 5"):
        plan(torch.ones(3, 2), torch.tensor([0, 5, 1]))
    assert plan(torch.ones(2, 3).T, torch.tensor([0, 0, 0])).tolist() == [[3, 3], [0, 0]]


def test_threads_share_a_plan(g):
    plan = ew.plan.compile(
        lambda x: ew.ops.copy_u_sum(g, ew.ops.copy_u_max(g, x)), torch.ones(30, 64)
    )
    xs = torch.randn(40, 30, 64)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for x, got in zip(xs, pool.map(plan, xs), strict=True):
            assert torch.equal(got, ew.ops.copy_u_sum(g, ew.ops.copy_u_max(g, x)))


def test_a_custom_operator(g, centre_library, tmp_path, capsys):
    centre, x = ew.plan.Operator("example.centre"), torch.randn(5, 30).T
    eager = centre(x, graph=g, attrs=[0.5])
    torch.testing.assert_close(eager, ew.ops.copy_u_sum(g, x) - 0.5 * x.mean(0))
    with pytest.raises(TypeError, match=r"example\.centre.*x must be float32"):
        centre(x.double(), graph=g, attrs=[0.5])
    plan = ew.plan.compile(lambda x: centre(x, graph=g, attrs=[0.5]), x)
    assert torch.equal(plan(x), eager)
    plan.save(path := tmp_path / "centre.plan")

    command = [sys.executable, "-m", "edgewise", "plan", path]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1
    assert "example.centre is not registered" in refused.stderr
    assert cli.main(["plan", str(path), "--operators", str(centre_library), "--trace"]) == 0
    printed = capsys.readouterr().out
    for words in (
        "streams: 2, events: 1",
        "attached as 'example.statistics'",
        "wait for event 0",
        "arena: 64",
    ):
        assert words in printed

    events = json.loads(Path(f"{path}.trace.json").read_text())["traceEvents"]
    slices = {e["args"]["kernel"]: e for e in events if e["ph"] == "X"}
    start, finish = (e for e in events if e["ph"] in "sf")
    assert start["id"] == finish["id"]
    for end, bound in ((start, slices["average"]), (finish, slices["subtract"])):
        assert end["tid"] == bound["tid"]
        assert bound["ts"] <= end["ts"] <= bound["ts"] + bound["dur"]


def test_a_missing_blas_is_named(tmp_path):
    ew.plan.compile(nn.Linear(2, 2), torch.ones(1, 2)).save(tmp_path / "linear.plan")
    command = [sys.executable, "-m", "edgewise", "plan", tmp_path / "linear.plan", "--trace"]
    result = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "EDGEWISE_BLAS": "none"}
    )
    assert result.returncode == 1
    assert "linear needs a BLAS library" in result.stderr


def everything(x):
    """What the fixture was compiled from: every kind of entry, and each operator of inference."""
    g = ew.Graph([0, 1, 2, 2, 3], [1, 2, 0, 1, 1], num_nodes=4)
    index, lengths = torch.tensor([1, 0, 1, 1]), torch.tensor([1, 3])
    h = F.leaky_relu(F.linear(x, torch.arange(18.0).view(6, 3) / 9 - 1, torch.ones(6)), 0.25)
    heads = h.view(4, 2, 3)
    weights = ew.ops.edge_softmax(g, ew.ops.u_dot_v(g, heads, heads))
    parts = [
        ew.ops.u_mul_e_sum(g, heads, weights),
        ew.ops.gat_attention(g, heads[..., 0], heads[..., 1], heads),
        ew.ops.gatv2_attention(g, heads, heads, torch.ones(2, 3), heads),
        ew.ops.dot_attention(g, heads, heads, heads),
    ]
    pooled = ew.ops.scatter(h, index, 2, "max")[index] * 2 + ew.ops.segment_softmax(lengths, h)
    return {
        "messages": torch.cat(parts, 1),
        "pooled": ew.ops.segment_reduce(lengths, pooled, "mean"),
    }


def test_format_1_still_opens():
    x = torch.randn(4, 3)
    torch.testing.assert_close(ew.plan.load(FIXTURE)(x), tuple(everything(x).values()))


@pytest.mark.parametrize("model", ["gat", "gcn", "sage"])
@pytest.mark.parametrize("data", ["made up", "cora.npz"])
def test_c_predicts_what_training_did(model, data, c_library, shared_file, tmp_path, monkeypatch):
    if data == "made up":
        rng, split = np.random.default_rng(0), np.arange(90) // 30
        masks = {f"{name}_mask": split == i for i, name in enumerate(("train", "val", "test"))}
        x = rng.normal(size=(90, 8)).astype(np.float32)
        np.savez(
            path := tmp_path / "data.npz",
            edge_index=rng.integers(90, size=(2, 300)),
            x=x,
            y=10 * x[:, :3].argmax(1),
            **masks,
        )
    else:
        path = shared_file(data)
    fit, runs = _train.fit, []
    monkeypatch.setattr(
        _train, "fit", lambda task, *args: runs.append((task, fit(task, *args))) or runs[0][1]
    )
    assert (
        cli.main(
            [
                "train",
                str(path),
                "--model",
                model,
                "--epochs",
                "8",
                "--export",
                str(tmp_path / "m.plan"),
            ]
        )
        == 0
    )
    task, trained = runs[0]
    scores = trained.predictor.on(io.GraphData(task.graph))(task.x)
    want = task.target.classes[scores.argmax(1)]

    np.save(tmp_path / "x.npy", np.load(path)["x"])
    command = [c_library / "tests/c/example_predict", tmp_path / "m.plan", tmp_path / "x.npy"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert list(map(int, printed.split())) == want.tolist()
    assert len(set(want.tolist())) > 1
