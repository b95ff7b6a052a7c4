"""The example scripts, on small generated data."""

import gzip
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    """Gives the lines that a script prints."""

    def script(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return script


def test_typed_graph(run, tmp_path):
    """A person's class shows only in the relation that joins them to the one building."""
    triples = "".join(f"<p{at}> <{'owns' if at % 2 else 'rents'}> <house> .\n" for at in range(40))
    (tmp_path / "all.nt.gz").write_bytes(gzip.compress(triples.encode()))
    for part, people in (("training", range(30)), ("test", range(30, 40))):
        rows = "".join(f"p{at}\t{at % 2}\n" for at in people)
        (tmp_path / f"{part}Set.tsv").write_text(f"person\tclass\n{rows}")
    assert run("typed_graph.py", tmp_path)[-1] == "mean: 1.000"


def test_force_field(run, tmp_path):
    """Copper, with ASE's own potential as the truth."""
    ase = {name: pytest.importorskip(f"ase.{name}") for name in ("build", "io", "calculators.emt")}
    structures = [ase["build"].bulk("Cu") * (2, 1, 1) for _ in range(12)]
    for seed, atoms in enumerate(structures):
        atoms.rattle(0.1, seed)
        atoms.calc = ase["calculators.emt"].EMT()
    typical = 1000 * np.abs([atoms.get_forces() for atoms in structures]).mean()
    ase["io"].write(path := tmp_path / "copper.xyz", structures)
    _, errors, drift = run("force_field.py", path, path, "--epochs", 25, "--steps", 10)
    assert float(errors.split()[-4]) < typical / 3
    assert abs(float(drift.split()[-2])) < 1


@pytest.fixture
def communities(tmp_path):
    """Eight groups of nodes whose edges stay inside, and whose features say little."""
    random = np.random.default_rng(0)
    src = random.integers(400, size=4000)
    dst = src % 8 + 8 * random.integers(50, size=4000)
    np.savetxt(tmp_path / "edges.csv", np.c_[src, dst], "%d", ",", header="src,dst", comments="")
    group = np.arange(400) % 8
    x = np.eye(8)[group] + random.normal(size=(400, 8))
    header = ",".join(["id", *"abcdefgh", "label"])
    table = np.c_[np.arange(400), x, group]
    np.savetxt(tmp_path / "nodes.csv", table, "%g", ",", header=header, comments="")
    return tmp_path / "edges.csv", tmp_path / "nodes.csv"


def test_node_classification(run, communities):
    assert float(run("node_classification.py", *communities)[-1].split()[-1]) > 0.9


def test_link_prediction(run, communities):
    assert float(run("link_prediction.py", communities[0])[-1].split()[-1]) > 0.85


def test_molecules_with_pyg(tmp_path):
    """Stretched water, with ASE's own potential as the truth. It installs the stand-ins."""
    pytest.importorskip("ase")
    from ase import build, io
    from ase.calculators.emt import EMT

    structures = [build.molecule("H2O") for _ in range(60)]
    for at, atoms in enumerate(structures):
        atoms.positions *= 0.8 + at / 200
        atoms.calc = EMT()
        atoms.get_potential_energy()
    io.write(path := tmp_path / "water.xyz", structures)
    command = [sys.executable, EXAMPLES / "molecules_pyg.py", path, "--epochs", "20"]
    guess, error = subprocess.check_output(command, text=True).splitlines()
    assert float(error.split()[-2]) < float(guess.split()[-2]) / 3
