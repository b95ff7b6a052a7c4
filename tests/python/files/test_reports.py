"""What is told and written back: descriptions and predictions."""

import csv
import os

import pytest
import torch
from saved import write

import edgewise as ew
from edgewise import io

pytest.importorskip("pyarrow")

KEPT = ["ann", "Zoë, K", "007", "1e5", "-1", "+2.5", "SEPT2", "True", "1" * 16, "'tis"]
AT_RISK = ["=1+1", "+49 30", "-x", "@a", " =a", "\t1", "-1+A1"]


def test_describe(tmp_path):
    edges = write(tmp_path, "Letters\nfrom;to;weight\na;b;1\na;b;2\nb;a;3\nc;c;4\na;c;10\n")
    nodes = write(tmp_path, "id,age,label\na,1,x\nb,2,y\nc,3,x\nd,4,\n", "nodes.csv")
    assert io.describe(io.read_graph(edges, nodes=nodes)).splitlines() == [
        "nodes           4, the first 'a', 'b', 'c'",
        "edges           5",
        "in-degree       least 0, median 1, mean 1.25, most 2",
        "out-degree      least 0, median 1, mean 1.25, most 3",
        "isolated nodes  1",
        "repeated edges  1",
        "self-loops      1",
        "one-way edges   1 (--undirected adds their reverses)",
        "weights         least 1, median 3, mean 4.00, most 10",
        "features        1",
        "labels          2 classes on 3 nodes: 'x', 'y'",
        "read as         an edge list, separated by semicolons, header on line 2, "
        "1 title line skipped, from 'Letters'",
        "                each row is a directed edge from column 'from' to column 'to' "
        "weighted by column 'weight'",
        "                a node table, separated by commas, header on line 1",
        "                names in column 'id', 1 feature in column 'age', labels in column 'label'",
    ]


def test_describe_bipartite_and_empty_graphs():
    text = io.describe(io.GraphData(ew.Graph([0], [1], num_src=2, num_dst=3)))
    assert "2 sources, 3 targets" in text
    assert "isolated nodes  3" in text
    assert "in-degree       none" in io.describe(io.GraphData(ew.Graph([], [], 0)))


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def named(names):
    return io.GraphData(ew.Graph([], [], len(names)), names=names), torch.zeros(len(names), 1)


def test_predictions(tmp_path):
    train = torch.tensor([True, False])
    data = io.GraphData(
        ew.Graph([0], [1]), y=torch.tensor([2, -1]), train_mask=train, classes=["a", "b", "=c"]
    )
    scores = torch.tensor([[3.0, 1], [1, 9]]).log()
    io.write_predictions(tmp_path / "p.csv", data, scores, torch.tensor([0, 2]))
    assert rows_of(tmp_path / "p.csv") == [
        ["node", "prediction", "probability", "label", "split"],
        ["0", "a", "0.75", "'=c", "train"],
        ["1", "'=c", "0.9", "", ""],
    ]


def test_names_stay_text_in_a_csv_file(tmp_path):
    io.write_predictions(tmp_path / "p.csv", *named(KEPT + AT_RISK))
    assert [row[0] for row in rows_of(tmp_path / "p.csv")[1:]] == KEPT + [f"'{n}" for n in AT_RISK]


def test_names_stay_text_in_a_workbook(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    io.write_predictions(tmp_path / "p.xlsx", *named([*KEPT, *AT_RISK, "\x1b[0m"]))
    cells = openpyxl.load_workbook(tmp_path / "p.xlsx").active["A"][1:-1]
    assert [(c.value, c.data_type) for c in cells] == [(name, "s") for name in KEPT + AT_RISK]
    with pytest.raises(ValueError, match="a sheet holds 1,048,575 nodes"):
        io.write_predictions(tmp_path / "p.xlsx", *named(range(2**20)))


def test_a_failure_keeps_the_old_file(tmp_path):
    path = write(tmp_path, "old", "p.csv")
    with pytest.raises(ValueError, match=r"scores must have shape \[1, classes\]"):
        io.write_predictions(path, named(["a"])[0], torch.zeros(2, 2))
    with pytest.raises(UnicodeError):
        io.write_predictions(path, *named(["a", "\ud800"]), overwrite=True)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        io.write_predictions(tmp_path / "pipe", *named(["ann"]))
        assert b'"ann"' in pipe.read()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "xlsx", "parquet", "json"])
@pytest.mark.parametrize("ids", [[-1, 123456789012, 7], ["a b", "True", "7"]])
def test_predictions_join_back_in_pandas(tmp_path, suffix, ids):
    pandas = pytest.importorskip("pandas")
    nodes = pandas.DataFrame({"id": ids, "label": [True, False, True]})
    nodes.to_csv(tmp_path / "nodes.csv")
    edges = write(tmp_path, f"src,dst\n{ids[0]},{ids[1]}\n")
    data, path = io.read_graph(edges, nodes=tmp_path / "nodes.csv"), tmp_path / f"p.{suffix}"
    for _ in range(2):
        io.write_predictions(path, data, torch.eye(2)[data.y])
    kind = {"tsv": "table", "xlsx": "excel", "csv.gz": "csv"}.get(suffix, suffix)
    joined = nodes.merge(getattr(pandas, f"read_{kind}")(path), left_on="id", right_on="node")
    assert list(map(str, joined.prediction)) == ["True", "False", "True"]


def test_only_earlier_predictions_are_replaced(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    io.write_predictions(book := tmp_path / "p.xlsx", *named(["a"]))
    extended = openpyxl.load_workbook(book)
    extended.create_sheet("notes")
    extended.save(book)
    for path in (book, write(tmp_path, '"node","prediction","my notes"\n')):
        before = path.read_bytes()
        with pytest.raises(FileExistsError, match="overwrite=True"):
            io.write_predictions(path, *named(["a"]))
        assert path.read_bytes() == before
        io.write_predictions(path, *named(["a"]), overwrite=True)
        assert path.read_bytes() != before
