import importlib.metadata
import importlib.util
import os
import subprocess
import sys
import types
from pathlib import Path

import pytest
from pages import installing_block

import edgewise as ew
from edgewise import cli

EXAMPLE = Path(__file__).parents[3] / "examples" / "molecules.py"

INSTALLING = """
import sys
import edgewise as ew

if __name__ == "__main__":  # a spawned worker does not come this way
    assert "edgewise" not in str(getattr(sys.modules.get("dgl"), "__file__", ""))
    ew.compat.install()
    exec(sys.argv[1])  # which installs again

import dgl.nn.pytorch.conv.cfconv as cfconv
import dgl.nn.pytorch.utils
import torch
from dgl.heterograph import DGLGraph
from dgl.nn.pytorch.glob import SumPooling
from dgl.nn.pytorch.softmax import edge_softmax
from dgl.sampling import sample_neighbors
from torch_scatter import scatter
from torch_scatter.composite import scatter_softmax
from torch_scatter.scatter import scatter_sum
from torch_scatter.utils import broadcast


class Paths:
    def __len__(self):
        return 4

    def __getitem__(self, at):
        g = dgl.graph((range(at), range(1, at + 1)), num_nodes=at + 1)
        g.ndata["x"] = scatter(torch.ones(at), g.edges()[1], dim_size=at + 1)
        return g


@torch.jit.script
def doubled(x):
    return 2 * x


if __name__ == "__main__":
    assert doubled(torch.ones(())) == 2
    assert DGLGraph is dgl.DGLGraph is ew.compat.dgl.DGLGraph and cfconv.CFConv is dgl.nn.CFConv
    for method in ("fork", "spawn"):
        options = {"batch_size": 2, "num_workers": 1, "multiprocessing_context": method}
        loader = dgl.dataloading.GraphDataLoader(Paths(), **options)
        print([SumPooling()(g, g.ndata["x"]).tolist() for g in loader])
    try:
        import dgl.data.reddit
    except ModuleNotFoundError as error:
        print(error)
"""


def python(*words, check=True):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=100)
    assert done.returncode == 0 or not check, done.stderr
    return done


def test_install_reaches_submodules_and_workers(tmp_path):
    (tmp_path / "train.py").write_text(INSTALLING)
    done = python(tmp_path / "train.py", installing_block("compat.md"))
    *sums, refusal = done.stdout.splitlines()
    assert sums == ["[[0.0, 1.0], [2.0, 3.0]]"] * 2
    assert "dgl.data.reddit is not provided by edgewise" in refusal


def test_the_wheel_carries_what_the_stand_ins_read():
    wheel = next(iter(importlib.metadata.distributions(name="edgewise")), None)
    if wheel is None:
        pytest.skip("needs edgewise to be installed, as `make test` does")
    wanted = "dgl/lacking.txt", "_path/dgl.py", "_path/torch_scatter.py"
    assert {f"edgewise/compat/{name}" for name in wanted} <= set(map(str, wheel.files))


def test_nothing_is_shadowed_unasked():
    from edgewise.compat import dgl, torch_scatter

    assert sys.modules.get("dgl") is not dgl
    assert sys.modules.get("torch_scatter") is not torch_scatter
    assert ew.compat._FOLDER not in sys.path


def test_install_refuses_to_mix_with_the_original(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_scatter", types.ModuleType("torch_scatter"))
    with pytest.raises(ImportError, match="is already imported"):
        ew.compat.install()
    assert ew.compat._FOLDER not in sys.path


def test_run_is_python_with_our_dgl(tmp_path):
    (tmp_path / "beside.py").write_text("import dgl\n")
    (tmp_path / "main.py").write_text(
        "import sys, beside\nprint(__name__, beside.dgl.__name__, sys.argv[1:])\nsys.exit(3)\n"
    )
    done = python("-m", "edgewise", "run", tmp_path / "main.py", "--help", check=False)
    assert (done.returncode, done.stdout) == (3, "__main__ edgewise.compat.dgl ['--help']\n")


@pytest.mark.parametrize(
    "line", ["a.py", "a.py -m b -h", "a.py -- -x --", "-m a", "-m a -m b --help", "-m a x -- -y"]
)
def test_run_passes_its_words_on(monkeypatch, line):
    calls = []
    monkeypatch.setattr(os, "execve", lambda *call: calls.append(call))
    monkeypatch.setenv("PYTHONPATH", "mine")
    cli.main(["run", *line.split()])
    ((_, words, environment),) = calls
    assert words == [sys.executable, *line.split()]
    assert environment["PYTHONPATH"].split(os.pathsep) == [ew.compat._FOLDER, "mine"]


@pytest.mark.parametrize("words", [[], ["-m"]])
def test_run_needs_a_program(capsys, words):
    assert cli.main(["run", *words]) == 1
    assert "give a script" in capsys.readouterr().err


@pytest.mark.slow
def test_the_example_trains_and_reports_what_it_skips(shared_file, tmp_path):
    for name in ("dgllife", "rdkit"):
        if importlib.util.find_spec(name) is None:
            pytest.skip(f"needs {name}")
    options = "--target", "BBBP", "--epochs", "3", "--save", tmp_path / "gat.pt"
    done = python(EXAMPLE, shared_file("bbbp.csv"), *options)
    first, *_, last_epoch, saved = done.stdout.splitlines()
    assert first == "2039 molecules read, 11 rows skipped"
    assert done.stderr.count("invalid SMILES") == 11
    assert float(last_epoch.split()[-1]) > 0.8
    assert "identical predictions" in saved
