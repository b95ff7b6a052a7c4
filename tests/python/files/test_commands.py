import csv
import random

import pytest
from saved import write

from edgewise import cli

pytest.importorskip("pyarrow")

TOPICS = ["art", "law", "maths"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Edges stay within a topic, and a feature hints at it. Every tenth paper has no label."""
    rng = random.Random(0)
    monkeypatch.chdir(tmp_path)
    papers = [
        f"p{at};{at % 2 == 1};{at % 3 + rng.gauss(0, 0.3):.3f};{TOPICS[at % 3] if at % 10 else ''}"
        for at in rng.sample(range(90), 90)
    ]
    write(tmp_path, "\n".join(["paper;long;score;topic", *papers]), "nodes.csv")
    write(tmp_path, "".join(f"p{at} p{(at + 3 * k) % 90}\n" for at in range(90) for k in (1, 5)))
    return ["edges.csv", "--nodes", "nodes.csv", "--undirected"]


@pytest.mark.parametrize("options", [[], ["--fanout", "3,3"]])
def test_train_predicts_under_the_users_names(tmp_path, files, capsys, options):
    words = ["--model", "sage", "--epochs", "20", "--predictions", "out.csv", *options]
    assert cli.main(["train", *files, *words]) == 0
    printed = capsys.readouterr()
    assert "90 nodes, 360 edges, 2 features, 3 classes" in printed.out
    assert "labels in column 'topic'" in printed.err
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {r["node"]: r["prediction"] for r in rows} == {f"p{n}": TOPICS[n % 3] for n in range(90)}
    splits = [row["split"] for row in rows]
    assert [splits.count(part) for part in ("train", "val", "test", "")] == [49, 16, 16, 9]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (["--predictions", "nodes.csv"], "another file than the data"),
        (["--predictions", "a", "--export", "a"], "another file than --predictions"),
        (["--predictions", "no/out.csv"], "a folder that can be written"),
        (["--label", "subject"], "--label must give one of paper, long, score, topic"),
    ],
)
def test_train_refuses_before_it_trains(files, capsys, more, words):
    assert cli.main(["train", *files, *more]) == 1
    printed = capsys.readouterr()
    assert (words in printed.err, printed.out) == (True, "")


def test_train_asks_for_a_node_table(files, capsys):
    assert cli.main(["train", "edges.csv"]) == 1
    assert "training needs features (--nodes gives" in capsys.readouterr().err


def test_info(tmp_path, files, capsys):
    assert cli.main(["info", *files]) == 0
    assert "edges           360\n" in capsys.readouterr().out
    assert cli.main(["info", str(write(tmp_path, "ann,bo\nbo,Ann\n"))]) == 0
    printed = capsys.readouterr()
    assert ("'Ann' and 'ann' look alike" in printed.out, printed.err) == (True, "")
    assert cli.main(["info", "--undirected"]) == 1
    assert "none is given" in capsys.readouterr().err


def test_partition(files, capsys):
    assert cli.main(["partition", *files, "--parts", "1", "--out", "p", "--method", "stream"]) == 0
    assert capsys.readouterr().out.splitlines()[2].split() == ["0", "90", "360", "49"]
    for more, words in [
        (["--undirected"], "--undirected is for reading a file"),
        (["--predictions", "out.csv"], "--predictions needs the whole graph"),
    ]:
        assert cli.main(["train", "p", *more]) == 1
        assert words in capsys.readouterr().err
