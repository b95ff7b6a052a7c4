"""The example scripts, on small generated data."""

import gzip
import runpy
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
