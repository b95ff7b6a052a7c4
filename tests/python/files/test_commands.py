import csv
import random
from pathlib import Path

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
    assert "training needs labels (--nodes gives" in capsys.readouterr().err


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


@pytest.mark.parametrize("option", ["--export", "--predictions", "--save", "--curve"])
def test_nothing_is_overwritten_that_we_did_not_write(tmp_path, files, capsys, option):
    pytest.importorskip("matplotlib")
    command = ["train", *files, "--epochs", "1", option, "mine.png"]
    path = write(tmp_path, "a day's work", "mine.png")
    assert cli.main(command) == 1
    printed = capsys.readouterr()
    assert ("--overwrite" in printed.err, printed.out, path.read_text()) == (
        True,
        "",
        "a day's work",
    )
    assert (cli.main([*command, "--overwrite"]), cli.main(command)) == (0, 0)


def test_a_timeline_replaces_only_a_timeline(tmp_path, files, capsys):
    assert cli.main(["train", *files, "--epochs", "1", "--export", "a.plan"]) == 0
    command, path = ["plan", "a.plan", "--trace", "README.md"], write(tmp_path, "Hi", "README.md")
    assert (cli.main(command), path.read_text()) == (1, "Hi")
    assert "--overwrite" in capsys.readouterr().err
    assert (cli.main([*command, "--overwrite"]), cli.main(command)) == (0, 0)


def test_an_empty_folder_stays_itself(tmp_path, files, monkeypatch):
    (folder := tmp_path / "private").mkdir(0o700)
    before = folder.stat()
    monkeypatch.chdir(folder)
    assert (
        cli.main(["partition", "../edges.csv", "--parts", "2", "--out", ".", "--method", "stream"])
        == 0
    )
    assert (folder.stat().st_ino, folder.stat().st_mode) == (before.st_ino, before.st_mode)
    assert sorted(path.name for path in Path().iterdir()) == ["part-0", "part-1", "partition.json"]


def predicted(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return {row["node"]: row["prediction"] for row in csv.DictReader(file)}


def test_predict_repeats_training_and_carries_over(tmp_path, files, capsys):
    train = ["train", *files, "--epochs", "30", "--save", "model.pt", "--predictions", "a.csv"]
    assert cli.main(train) == 0
    assert cli.main(["predict", "model.pt", *files, "--predictions", "b.csv"]) == 0
    assert predicted("a.csv") == predicted("b.csv")
    # Columns in another order, and scores that this table alone would scale differently.
    write(tmp_path, "score,id,long\n2.1,x,True\n1.9,y,False\n2.0,z,True\n", "new.csv")
    write(tmp_path, "x y\ny z\n", "links.csv")
    new = ["predict", "model.pt", "links.csv", "--nodes", "new.csv", "--predictions", "c.csv"]
    assert cli.main(new) == 0
    assert predicted("c.csv") == dict.fromkeys("xyz", "maths")
    write(tmp_path, "id,score\nx,1\ny,2\nz,3\n", "new.csv")
    assert cli.main(new) == 1
    assert "got 'long'" in capsys.readouterr().err
    assert cli.main(["predict", "a.csv", *new[2:]]) == 1
    assert "is not a model of edgewise" in capsys.readouterr().err


def test_predict_with_no_features(tmp_path, files, capsys):
    assert cli.main(["train", *files, "--drop", "long,score", "--epochs", "30", "--save", "m"]) == 0
    grown = write(tmp_path, Path("edges.csv").read_text() + "new p1\nnew p4\n", "grown.csv")
    assert cli.main(["predict", "m", str(grown), "--predictions", "a.csv"]) == 0
    assert predicted("a.csv")["new"] == "law"
    write(tmp_path, "x y\ny z\n", "grown.csv")
    assert cli.main(["predict", "m", str(grown), "--predictions", "a.csv"]) == 1
    assert "train on this graph" in capsys.readouterr().err


def test_a_format_1_model_predicts(tmp_path):
    folder = Path(__file__).parents[1] / "data" / "run-format-1"
    command = [folder / "model.pt", folder / "edges.csv", "--nodes", folder / "nodes.csv"]
    assert cli.main(["predict", *map(str, command), "--predictions", str(tmp_path / "p.csv")]) == 0
    assert predicted(tmp_path / "p.csv") == {f"n{n}": ("even", "odd")[n % 2] for n in range(30)}


def test_predicting_remembers_the_edge_columns_and_tells_of_new_values(tmp_path, capsys):
    edges, nodes, model, out = (str(tmp_path / n) for n in ("e.csv", "n.csv", "m.pt", "out.csv"))
    payments = "".join(f"{at},a{at % 40},a{at * 7 % 40}\n" for at in range(90))
    Path(edges).write_text(f"txn,payer,payee\n{payments}")
    accounts = "".join(f"a{at},{'XY'[at % 2]},{at % 7},{'pqr'[at % 3]}\n" for at in range(40))
    Path(nodes).write_text(f"id,land,age,label\n{accounts}")
    training = ["--columns", "payer,payee", "--epochs", "2", "--save", model]
    assert cli.main(["train", edges, "--nodes", nodes, *training]) == 0
    Path(edges).write_text(f"txn,payer,payee\n{payments}90,a1,stranger\n")
    Path(nodes).write_text(f"id,land,age,label\n{accounts.replace('Y', 'Z')}stranger,,,\n")
    capsys.readouterr()
    assert cli.main(["predict", model, edges, "--nodes", nodes, "--predictions", out]) == 0
    assert "unknown values get no category: column 'land'" in capsys.readouterr().err
    assert len(Path(out).read_text().splitlines()) == 42
