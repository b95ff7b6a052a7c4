import re
import statistics
import subprocess
import sys

import numpy as np
import pytest
import torch

from edgewise import cli, io
from edgewise._train import _steps, task_of


@pytest.fixture(scope="module")
def arrays():
    """Three classes that the features hardly tell apart, but the neighbours do."""
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    src = rng.integers(300, size=6000)
    split = np.arange(300) // 100
    return {
        "edge_index": np.stack([src, y[src] + 3 * rng.integers(100, size=6000)]),
        "x": np.eye(3, 8)[y] + rng.normal(size=(300, 8)),
        "y": 10 * y,
        **{f"{name}_mask": split == i for i, name in enumerate(("train", "val", "test"))},
    }


def saved(tmp_path, arrays):
    np.savez(
        tmp_path / "data.npz", **{key: value for key, value in arrays.items() if value is not None}
    )
    return str(tmp_path / "data.npz")


def accuracy(capsys, *args):
    assert cli.main(["train", *map(str, args)]) == 0
    return float(
        re.fullmatch(r"test accuracy: (\d\.\d{3})", capsys.readouterr().out.splitlines()[-1])[1]
    )


@pytest.mark.parametrize("model", ["gat", "gcn", "sage"])
def test_each_model_uses_the_graph(tmp_path, capsys, arrays, model):
    assert accuracy(capsys, saved(tmp_path, arrays), "--model", model, "--epochs", 80) > 0.9


def test_the_seed_decides_the_run(tmp_path, capsys, arrays):
    outputs = []
    for seed in ("1", "1", "2"):
        cli.main(["train", saved(tmp_path, arrays), "--epochs", "3", "--seed", seed])
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1] != outputs[2]


def test_as_a_program(tmp_path, arrays):
    command = [sys.executable, "-m", "edgewise", "train", saved(tmp_path, arrays), "--epochs", "2"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "2/2" in result.stderr
    assert result.stdout.splitlines()[-1].startswith("test accuracy: ")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"edge_index": None}, "expected an array named edge_index, found x"),
        ({"edge_index": np.array([[0], [300]])}, r"dst of edge 0 must be in \[0, 300\), got 300"),
        (
            {"edge_index": np.zeros((5, 2), int)},
            r"edge_index must have shape \[2, edges\], got \[5, 2\]",
        ),
        ({"edge_index": np.zeros((2, 5))}, "edge_index must hold integers, got float64"),
        ({"x": np.full((300, 2), np.nan)}, r"x\[0, 0\] must be finite"),
        ({"x": np.array([None] * 300)}, "x cannot be read as plain numbers"),
        ({"y": np.zeros(7, int)}, "y must have 300 rows, as x has, got 7"),
        ({"y": np.full(300, -1)}, r"y\[0\] must be a class number"),
        ({"y": np.full(300, 0.5)}, r"y\[0\] must be a class number"),
        ({"val_mask": None}, "needs an array named val_mask"),
        ({"val_mask": np.zeros(300, bool)}, "val_mask must select at least one node"),
        ({"val_mask": np.arange(300)}, "val_mask must hold only true and false"),
        ({"test_mask": np.ones(300, bool)}, "node 0 must be in one of"),
    ],
)
def test_bad_data_is_named(tmp_path, capsys, arrays, change, words):
    assert cli.main(["train", saved(tmp_path, arrays | change)]) == 1
    assert re.match(rf"edgewise: error: .*data\.npz: .*{words}", capsys.readouterr().err)


def test_bad_files_are_named(tmp_path, capsys, arrays):
    saved(tmp_path, arrays)
    path, whole = tmp_path / "other.npz", (tmp_path / "data.npz").read_bytes()
    for content, words in [
        (None, "No such file"),
        (b"0,1\n", "expected a NumPy"),
        (whole[:9999], "cut short"),
        (whole[:5000] + b"\xff" * 9 + whole[5009:], "damaged"),
    ]:
        if content:
            path.write_bytes(content)
        assert cli.main(["train", str(path)]) == 1
        assert words in capsys.readouterr().err


def test_cora_in_brief(capsys, shared_file):
    assert accuracy(capsys, shared_file("cora.npz"), "--model", "gcn") > 0.79


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "model", "least"),
    [("cora", "gat", 0.82), ("citeseer", "gat", 0.71), ("cora", "gcn", 0.805)],
)
def test_published_accuracy(capsys, shared_file, name, model, least):
    path = shared_file(f"{name}.npz")
    assert (
        statistics.mean(
            accuracy(capsys, path, "--model", model, "--seed", seed) for seed in range(5)
        )
        >= least
    )


def test_a_constant_column_becomes_zero(tmp_path, arrays):
    x = np.hstack([arrays["x"], np.full((300, 3), [0.1, 37.7, 1000.1])])
    task = task_of(io.read_graph(saved(tmp_path, arrays | {"x": x})))
    assert not task.x[:, -3:].any()
    assert np.allclose(task.x[:, :-3].std(0), 1)


@pytest.mark.parametrize("model", ["gat", "gcn", "sage"])
def test_mini_batches_learn(tmp_path, capsys, arrays, model):
    options = ["--model", model, "--epochs", 25, "--fanout", "15,10", "--batch-size", 32]
    assert accuracy(capsys, saved(tmp_path, arrays), *options) > 0.9


@pytest.mark.parametrize("model", ["gat", "gcn", "sage"])
def test_one_batch_of_all_neighbours_is_the_whole_graph(tmp_path, capsys, arrays, model):
    command = [
        "train",
        saved(tmp_path, arrays),
        "--model",
        model,
        "--epochs",
        "9",
        "--dropout",
        "0",
    ]
    bests = []
    for name, options in [("whole", []), ("sampled", ["--fanout", "all,all"])]:
        assert cli.main([*command, *options, "--checkpoint", str(tmp_path / name)]) == 0
        bests.append(torch.load(tmp_path / name, weights_only=True)["best"])
    assert bests[1] == pytest.approx(bests[0], rel=1e-5)


def test_a_batchs_dropout_is_fair():
    x = _steps._drop_in_place(torch.ones(50_001, 4), 0.6)
    assert x.unique().tolist() == pytest.approx([0, 2.5], rel=1e-4)
    assert x.mean(0).tolist() == pytest.approx([1] * 4, abs=0.03)
    assert (torch.corrcoef(x.T) - torch.eye(4)).abs().max() < 0.03
