"""The same graph, as pandas, NumPy and NetworkX save it."""

import numpy as np
import pytest
from saved import named_edges

from edgewise import io

pytest.importorskip("pyarrow")
pandas = pytest.importorskip("pandas")
networkx = pytest.importorskip("networkx")

EDGES = [("ann", "bo", 1.5), ("bo", "cy", 2.0), ("cy", "ann", 0.25)]
LINKS = pandas.DataFrame(EDGES, columns=["source", "target", "weight"])
NODES = pandas.DataFrame({"id": ["ann", "bo", "cy"], "age": [1.5, 2, 7], "label": ["a", None, "b"]})


def check(data):
    assert (named_edges(data), data.x.tolist()) == (EDGES, [[1.5], [2], [7]])
    assert (data.y.tolist(), data.classes) == ([0, -1, 1], ["a", "b"])


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize(
    "suffix", ["xlsx", "parquet", *(f"csv.{s}" for s in ("gz", "bz2", "xz", "zip", "tar.gz"))]
)
def test_tables(tmp_path, suffix, index):
    method = {"xlsx": "to_excel", "parquet": "to_parquet"}.get(suffix, "to_csv")
    for name, frame in (("a", LINKS), ("b", NODES)):
        getattr(frame, method)(tmp_path / f"{name}.{suffix}", index=index)
    check(io.read_graph(tmp_path / f"a.{suffix}", nodes=tmp_path / f"b.{suffix}"))


def test_zstd(tmp_path):
    with pytest.importorskip("xopen").xopen(tmp_path / "a.zst", "w", threads=0) as file:
        LINKS.to_csv(file)
    assert named_edges(tmp_path / "a.zst") == EDGES


def test_one_workbook_with_both_sheets(tmp_path):
    with pandas.ExcelWriter(tmp_path / "book.xlsx") as book:
        NODES.to_excel(book, sheet_name="Nodes", index=False, startrow=2)
        LINKS.to_excel(book, sheet_name="Edges", index=False)
    check(io.read_graph(tmp_path / "book.xlsx", nodes=tmp_path / "book.xlsx"))


def test_embeddings_in_parquet(tmp_path):
    LINKS.to_parquet(tmp_path / "a")
    NODES.assign(age=[[1.0, 2], [3, 4], [5, 7]]).to_parquet(tmp_path / "b")
    assert io.read_graph(tmp_path / "a", nodes=tmp_path / "b").x.tolist() == [
        [1, 2],
        [3, 4],
        [5, 7],
    ]


@pytest.mark.parametrize("kind", ["graphml", "gml", "gexf"])
def test_networkx(tmp_path, kind):
    graph = networkx.DiGraph()
    graph.add_nodes_from([("ann", {"age": 1.5, "class": "a"}), ("bo", {"age": 2.0})])
    graph.add_node("cy", age=7.0, **{"class": "b"})
    graph.add_weighted_edges_from(EDGES)
    getattr(networkx, f"write_{kind}")(graph, tmp_path / "graph")
    check(io.read_graph(tmp_path / "graph"))
    getattr(networkx, f"write_{kind}")(graph.to_undirected(), tmp_path / "graph")
    both = {*EDGES, *((b, a, w) for a, b, w in EDGES)}
    assert set(named_edges(tmp_path / "graph")) == both
    (tmp_path / "graph").write_bytes((tmp_path / "graph").read_bytes()[:-30])
    with pytest.raises(ValueError, match="this is damaged"):
        io.read_graph(tmp_path / "graph")


@pytest.mark.parametrize("form", [np.asarray, np.transpose])
def test_npy(tmp_path, form):
    np.save(tmp_path / "a.npy", form([[0, 1, 2, 2], [1, 2, 0, 1]]))
    np.save(tmp_path / "x.npy", np.eye(4, 2))
    data = io.read_graph(tmp_path / "a.npy", nodes=tmp_path / "x.npy")
    assert [ids.tolist() for ids in data.graph.edges()] == [[0, 1, 2, 2], [1, 2, 0, 1]]
    assert np.array_equal(data.x, np.eye(4, 2))
