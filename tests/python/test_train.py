import re
import statistics
import subprocess
import sys
import tarfile

import numpy as np
import pytest
import torch

from edgewise import cli, io
from edgewise._train import RECIPES, Setup, Trainer, _report, _rows, task_of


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


@pytest.mark.parametrize("model", RECIPES)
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
        ({"y": np.append(np.inf, np.full(299, 0.5))}, r"y\[0\] must be a finite number"),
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
    scaled = Trainer(task, RECIPES["sage"], 0, Setup()).scaling(task.x)
    assert not scaled[:, -3:].any()
    assert np.allclose(scaled[:, :-3].std(0), 1)


@pytest.mark.parametrize("model", RECIPES)
def test_mini_batches_learn(tmp_path, capsys, arrays, model):
    options = ["--model", model, "--epochs", 25, "--fanout", "15,10", "--batch-size", 32]
    assert accuracy(capsys, saved(tmp_path, arrays), *options) > 0.9


@pytest.mark.parametrize("model", RECIPES)
@pytest.mark.parametrize("words", [False, True])
def test_one_batch_of_all_neighbours_is_the_whole_graph(tmp_path, capsys, arrays, model, words):
    if words:
        rng = np.random.default_rng(1)
        arrays = arrays | {"x": rng.poisson(0.05, (300, 90)), "edge_weight": rng.random(6000)}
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
    x = _rows.drop_in_place(torch.ones(50_001, 4), 0.6)
    assert x.unique().tolist() == pytest.approx([0, 2.5], rel=1e-4)
    assert x.mean(0).tolist() == pytest.approx([1] * 4, abs=0.03)
    assert (torch.corrcoef(x.T) - torch.eye(4)).abs().max() < 0.03


def printed(capsys, *args):
    assert cli.main([*map(str, args)]) == 0, capsys.readouterr().err
    return capsys.readouterr().out


def test_messages_pass_both_ways_unless_directed(tmp_path, capsys, arrays):
    """Only a node's own successor knows its class."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    masks = {k: np.append(v, np.zeros(300, bool)) for k, v in arrays.items() if "mask" in k}
    x, edges = np.vstack([np.zeros((300, 3)), np.eye(3)[y]]), np.arange(600).reshape(2, 300)
    path = saved(tmp_path, {"edge_index": edges, "x": x, "y": np.tile(y, 2), **masks})
    assert accuracy(capsys, path, "--epochs", 30) == 1
    assert accuracy(capsys, path, "--epochs", 30, "--directed") < 0.5


@pytest.mark.parametrize("options", [[], ["--fanout", "20,20"]])
@pytest.mark.parametrize("model", RECIPES)
def test_weights_are_used(tmp_path, capsys, arrays, model, options):
    """Edges join any classes, and only their weights tell."""
    src, dst = ends = np.random.default_rng(2).integers(300, size=(2, 6000))
    weights = np.where(src % 3 == dst % 3, 1000, 1.0)
    path = saved(tmp_path, arrays | {"edge_index": ends, "edge_weight": weights})
    command = [path, "--model", model, "--epochs", 40, *options]
    assert accuracy(capsys, *command) > 0.9
    assert accuracy(capsys, *command, "--unweighted") < 0.7


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (lambda z: z, "regression (see"),
        (lambda z: np.round(40 * z), "regression (see"),
        (lambda z: np.round(np.exp(2 * z + 3)), "regression of log(1 + label)"),
        (lambda z: z.argsort().argsort() // 10, "classification"),
    ],
)
def test_the_labels_decide_the_task(tmp_path, capsys, arrays, labels, task):
    path = saved(tmp_path, arrays | {"y": labels(arrays["x"][:, 4])})
    lines = printed(capsys, "train", path, "--epochs", 60).splitlines()
    assert lines[1].startswith(f"task: {task}")
    if "regression" in task:
        assert float(lines[-1].removeprefix("test R2: ")) > 0.7
    else:
        assert "test R2" in printed(capsys, "train", path, "--epochs", 1, "--task", "regression")


def test_the_default_model_suits_the_labels(tmp_path, capsys, arrays):
    words = np.random.default_rng(0).random((300, 99)) < 0.05
    few = {"x": words, "train_mask": np.arange(300) < 60}
    unlike = (arrays["edge_index"] + [[0], [1]]) % 300
    for change, model in [
        (few, "gat"),
        ({"x": words}, "residual"),
        (few | {"edge_index": unlike}, "residual"),
    ]:
        assert printed(capsys, "train", saved(tmp_path, arrays | change), "--epochs", 1).startswith(
            model
        )


def test_a_graph_with_no_features(tmp_path, capsys, arrays):
    assert accuracy(capsys, saved(tmp_path, arrays | {"x": None}), "--epochs", 30) > 0.95


def test_scores_agree_with_scikit_learn():
    metrics = pytest.importorskip("sklearn.metrics")
    guess, y = torch.randint(5, (2, 200), generator=torch.Generator().manual_seed(0))
    assert _report.auc(guess, y > 3) == pytest.approx(metrics.roc_auc_score(y > 3, guess))
    assert _report.macro_f1(guess, y, 7) == pytest.approx(
        metrics.f1_score(y, guess, average="macro")
    )


def test_the_report(tmp_path, capsys, arrays):
    pytest.importorskip("matplotlib")
    path, curve = saved(tmp_path, arrays | {"y": arrays["y"] == 0}), tmp_path / "loss.svg"
    for _ in range(2):
        lines = printed(capsys, "train", path, "--epochs", 30, "--curve", curve).splitlines()
    assert lines[-3:-1] == [
        "baseline accuracy: 0.670, always the commonest class",
        "test AUC: 1.000 (baseline 0.500)",
    ]
    assert "validation" in curve.read_text()


@pytest.mark.slow
def test_the_defaults_on_real_files(tmp_path, capsys, shared_file):
    with tarfile.open(shared_file("cora.tgz")) as tar:
        for name in ("cites", "content"):
            (tmp_path / name).write_bytes(tar.extractfile(f"cora/cora.{name}").read())
    assert accuracy(capsys, tmp_path / "cites", "--nodes", tmp_path / "content") >= 0.87
    report = printed(capsys, "train", shared_file("tolokers.npz"))
    assert float(re.search(r"test AUC: (\S+)", report)[1]) >= 0.8
