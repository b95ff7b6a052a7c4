"""DGL's data sets, from a local server."""

import http.server
import os
import pickle
import threading
from pathlib import Path

import dgl_archives as archives
import numpy as np
import pytest
import torch
from dgl_scenes import plain

from edgewise.compat import dgl


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The server's files by path. A file can be fetched only once."""
    files = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = files.pop(self.path, None)
            self.send_response(404 if body is None else 200)
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("DGL_REPO", site)
        monkeypatch.setenv("DGL_DOWNLOAD_DIR", str(tmp_path))
        monkeypatch.setattr(dgl.data.TUDataset, "_url", site + "/{}.zip")
        monkeypatch.setattr(dgl.data.GINDataset, "_archive", site + "/gin.zip")
        yield files
        server.shutdown()


def pairs(g, etype=None):
    return sorted(zip(*(ends.tolist() for ends in g.edges(etype=etype)), strict=True))


@pytest.fixture
def citations(served):
    x, y = np.arange(1.0, 13).reshape(6, 2), np.array([0, 1, 2, 0, 2, 1])
    src, dst = np.array([[0, 1, 1, 4], [1, 0, 5, 3]])
    served["/dataset/cora_v2.zip"] = archives.planetoid("cora_v2", x, y, src, dst, 2, [5, 4])
    return x, y


def test_a_citation_graph_is_fetched_once(citations):
    x, y = citations
    data = dgl.data.CoraGraphDataset(verbose=False)
    g = data[0]
    assert pairs(g) == [(0, 1), (1, 0), (1, 5), (3, 4), (4, 3), (5, 1)]
    assert (data.num_classes, g.ndata["label"].tolist()) == (3, y.tolist())
    assert g.ndata["feat"].numpy() == pytest.approx(x / x.sum(1, keepdims=True))
    assert [g.ndata[f"{m}_mask"].nonzero().flatten().tolist() for m in ("train", "test")] == [
        [0, 1],
        [4, 5],
    ]
    again = dgl.data.CoraGraphDataset(verbose=False, transform=dgl.AddSelfLoop())
    assert plain(again[0]) == plain(dgl.add_self_loop(g))


def test_a_failed_download_leaves_nothing_to_be_mistaken(served, tmp_path):
    with pytest.raises(OSError, match="404"):
        dgl.data.PubmedGraphDataset(verbose=False)
    assert not list(tmp_path.iterdir())


def test_a_downloaded_pickle_cannot_run_code(served, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    files = {"ind.pubmed.test.index": "1\n", "ind.pubmed.allx": pickle.dumps(Trap())}
    served["/dataset/pubmed.zip"] = archives.zipped(files)
    with pytest.raises(dgl.DGLError, match="only arrays and lists"):
        dgl.data.PubmedGraphDataset(verbose=False)
    assert not (tmp_path / "sprung").exists()


def test_the_wrappers_split_and_keep_their_split(citations):
    cora = dgl.data.CoraGraphDataset(verbose=False)
    nodes = [dgl.data.AsNodePredDataset(cora, [0.5, 0.17, 0.33]) for _ in range(2)]
    parts = [[data.train_idx, data.val_idx, data.test_idx] for data in nodes]
    assert plain(parts[0]) == plain(parts[1])
    assert len(parts[0][0]) == 3
    assert torch.cat(parts[0]).sort().values.tolist() == list(range(6))
    links = dgl.data.AsLinkPredDataset(cora, [0.5, 0.17, 0.33], neg_ratio=2)
    (src, dst), negative = links.test_edges
    assert links[0].num_edges() == 3
    assert not links[0].has_edges_between(src, dst).any()
    assert len(negative[0]) == 2 * len(src)
    assert not cora[0].has_edges_between(*negative).any()


def test_tu_and_gin(served):
    edges = [(0, 1), (1, 0), (2, 4), (3, 4)]
    served["/T.zip"] = archives.tu("T", [2, 3], edges, [3, 4, 4, 3, 5], [1, -1])
    data = dgl.data.TUDataset("T")
    assert [(pairs(g), y.tolist()) for g, y in data] == [(edges[:2], [1]), ([(0, 2), (1, 2)], [0])]
    assert data[1][0].ndata["node_labels"].flatten().tolist() == [1, 0, 2]
    assert dgl.data.LegacyTUDataset("T")[0][0].ndata["feat"].tolist() == [[1, 0, 0], [0, 1, 0]]
    assert len(dgl.data.AsGraphPredDataset(data, [0.5, 0, 0.5]).test_idx) == 1
    served["/gin.zip"] = archives.gin("G", [(7, [(2, [1]), (0, [0])]), (3, [(0, [])])])
    data = dgl.data.GINDataset("G", self_loop=True)
    assert [(pairs(g), int(y)) for g, y in data] == [
        ([(0, 0), (0, 1), (1, 0), (1, 1)], 0),
        ([(0, 0)], 1),
    ]
    assert data[0][0].ndata["attr"].tolist() == [[1, 0], [0, 1]]


def test_a_spreadsheets_error_in_a_tu_file_is_no_comment(served):
    served["/T.zip"] = archives.tu("T", [2], [(0, 1), (1, 0)], [3, 4], [1])
    edges = Path(dgl.data.TUDataset("T").raw_path, "T", "T_A.txt")
    edges.write_text("1, 2\n  \n2, 1\n")
    assert dgl.data.TUDataset("T", force_reload=True)[0][0].num_edges() == 2
    edges.write_text("#N/A, 2\n2, 1\n")
    with pytest.raises(dgl.DGLError, match=r"T_A\.txt must hold numbers.*#N/A"):
        dgl.data.TUDataset("T", force_reload=True)


def test_an_rdf_graph_hides_the_relation_that_is_the_label(served):
    pytest.importorskip("rdflib")
    triples = [
        ("Personen/a", "name", "Ann"),
        ("Personen/b", "wrote", "Papers/p"),
        ("Personen/a", "wrote", "Papers/p"),
        ("Personen/a", "affiliation", "Groups/g"),
    ]
    archive = archives.aifb(triples, [("Personen/b", "g")], [("Personen/a", "h")])
    served["/dataset/rdf/aifb-hetero.zip"] = archive
    data = dgl.data.AIFBDataset(verbose=False)
    g, people = data[0], data[0].nodes["Personen"].data
    assert {t: g.num_nodes(t) for t in g.ntypes} == {"Papers": 1, "Personen": 2, "_Literal": 1}
    assert pairs(g, "rev-ontology#wrote") == [(0, 0), (0, 1)]
    assert len(g.etypes) == 4
    assert (people["train_mask"].tolist(), people["label"].tolist()) == ([False, True], [1, 0])
    assert plain(dgl.data.AIFBDataset(verbose=False)[0]) == plain(g)


META = """dataset_name: shop
node_data: [{file_name: users.csv, ntype: user}, {file_name: items.csv, ntype: item}]
edge_data: [{file_name: buys.csv, etype: [user, buys, item]}]
"""
TABLES = {
    "users.csv": 'node_id,feat\n10,"1.5,2"\n2,"3,4"\n',
    "items.csv": "node_id,price\nNA,1\n007,2\n",
    "buys.csv": "src_id,dst_id,stars\n10,NA,5\n2,007,3\n",
}


def csv_dataset(folder, **changed):
    pytest.importorskip("yaml")
    for name, text in ({"meta.yaml": META} | TABLES | changed).items():
        (folder / name).write_bytes(text.encode())
    return dgl.data.CSVDataset(folder)


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_csv_rows_go_to_their_nodes(tmp_path, saved):
    g = csv_dataset(tmp_path, **{name: saved(text) for name, text in TABLES.items()})[0]
    users, items = g.edges()
    assert g.nodes["user"].data["feat"][users].tolist() == [[1.5, 2], [3, 4]]
    assert g.nodes["item"].data["price"][items].tolist() == [1, 2]
    assert g.edata["stars"].tolist() == [5, 3]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("buys.csv", "src_id,dst_id\n10,7\n", "buys.csv.*7"),
        ("buys.csv", "from,dst_id\n10,NA\n", "buys.csv.*src_id"),
        ("users.csv", "node_id\n2\n10\n2\n", "users.csv.*2"),
        ("users.csv", "node_id,name\n2,Ann Lee\n10,Bo\n", "'name' must hold numbers"),
        ("meta.yaml", "dataset_name: shop\n", "node_data"),
    ],
)
def test_bad_csv_files_are_named(tmp_path, name, text, words):
    with pytest.raises(dgl.DGLError, match=words):
        csv_dataset(tmp_path, **{name: text})
