import os
import subprocess
import sys
from pathlib import Path

import pytest

NAMES = ("pyg_lib", "torch_cluster", "torch_sparse")


def python(*words, **variables):
    done = subprocess.run(
        [sys.executable, *words], capture_output=True, text=True, env=os.environ | variables
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_pygs_jobs():
    pytest.importorskip("pymetis")
    scenes = Path(__file__).with_name("pyg_scenes.py")
    assert "skipped" not in python("-m", "pytest", "-q", "-p", "no:cacheprovider", scenes)


def test_only_what_does_not_import_is_replaced(tmp_path):
    """One is a working build, one was built for another PyTorch, and one is a stray folder."""
    site = tmp_path / "site"
    for name in NAMES:
        (site / name).mkdir(parents=True)
    (site / "pyg_lib" / "__init__.py").write_text("from pyg_lib import ops")
    (site / "torch_sparse" / "__init__.py").write_text("from . import tensor\nraise OSError")
    for module in ("pyg_lib/ops.py", "torch_sparse/tensor.py"):
        (site / module).touch()
    (tmp_path / "main.py").write_text(
        "import torch_scatter.utils, pyg_lib.ops, torch_cluster.knn, torch_sparse.tensor as t\n"
        "print(pyg_lib.ops.__name__, torch_cluster.__name__, t.__name__, torch_scatter.__name__)"
    )
    assert python("-m", "edgewise", "run", tmp_path / "main.py", PYTHONPATH=str(site)).split() == [
        "pyg_lib.ops",
        "edgewise.compat.torch_cluster",
        "edgewise.compat.torch_sparse.tensor",
        "edgewise.compat.torch_scatter",
    ]
