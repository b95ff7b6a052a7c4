"""The example scripts, on small generated data."""

import gzip
import runpy
import sys
from pathlib import Path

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
