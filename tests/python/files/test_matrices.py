import gzip
import tracemalloc
import zipfile
from io import BytesIO

import numpy as np
import pytest
from saved import named_edges, write

from edgewise import io
from edgewise.io import _limits

pytest.importorskip("pyarrow")
sparse = pytest.importorskip("scipy.sparse")
market = pytest.importorskip("scipy.io")

MATRIX = np.array([[0, 2, 0, 0], [0, 0, 3, 0], [4, 0, 5, 0], [0, 0, 0, 0]], float)
CSR = sparse.csr_matrix(MATRIX)
PARTS = {name: getattr(CSR, name) for name in ("data", "indices", "indptr", "shape")}
ENDS = np.stack(MATRIX.nonzero())
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def dense(data):
    out = np.zeros((data.graph.num_src, data.graph.num_dst))
    weights = 1 if data.edge_weight is None else data.edge_weight.numpy()
    np.add.at(out, tuple(ids.numpy() for ids in data.graph.edges()), weights)
    return out


def archive(folder, **arrays):
    np.savez(folder / "graph.npz", **arrays)
    return folder / "graph.npz"


@pytest.mark.parametrize("store", [sparse.coo_matrix, np.asarray])
@pytest.mark.parametrize(
    "matrix", [MATRIX, MATRIX + MATRIX.T, MATRIX - MATRIX.T, MATRIX[:3].astype(int), 0 * MATRIX]
)
def test_matrix_market_as_scipy_writes_it(tmp_path, store, matrix):
    market.mmwrite(tmp_path / "m.mtx", store(matrix))
    assert np.array_equal(dense(io.read_graph(tmp_path / "m.mtx")), matrix)


@pytest.mark.parametrize("name", ["LFAT5", "jagmesh7", "karate", "lp_afiro", "west0067"])
def test_the_suitesparse_files(shared_file, name):
    path = shared_file(f"matrix_market/{name}.mtx")
    assert np.allclose(dense(io.read_graph(path)), market.mmread(path).toarray(), 1e-6, 0)


def test_matrix_market_after_an_editor(tmp_path):
    text = "\ufeff" + BANNER.upper() + "% note\n\n 3 3 2\n1\t2 .5 \n\n% more\n3 1 1E1"
    path = write(tmp_path, gzip.compress(text.replace("\n", "\r\n").encode()), "m.mtx.gz")
    assert named_edges(path) == [("1", "2", 0.5), ("3", "1", 10)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("3 3 1\n1 2 1\n", "line 1: a Matrix Market file starts with"),
        (BANNER.replace("real", "complex") + "1 1 0\n", "line 1: the matrix must be real"),
        (BANNER, "line 2: expected the numbers of rows, columns and entries"),
        (BANNER + "3 3\n", "line 2: expected the numbers of rows, columns and entries"),
        (BANNER + "3 3 2\n1 2 1\n", "line 2 claims 2 entries, but 1 follow"),
        (BANNER + "3 3 1\n1 2 1\n2 1 1\n", "line 2 claims 1 entries, but 2 follow"),
        (BANNER + "3 3 1\n%\n0 2 1\n", "Line 4: Row index out of bounds"),
        *(
            (f"{BANNER}3 3 1\n{entry}\n", f"line 3: expected an entry of a real .*'{entry}'")
            for entry in ("1 2.5 1", "1 2 1x", "1 2", "1 2 3 4")
        ),
        (BANNER.replace("general", "symmetric") + "2 2 2\n2 1 1\n1 2 1\n", "line 4: .*mirror"),
        (BANNER.replace("general", "symmetric") + "2 3 0\n", "line 2: .*must be square"),
    ],
)
def test_broken_matrix_market(tmp_path, text, words):
    with pytest.raises(ValueError, match=rf"m\.mtx: .*{words}"):
        io.read_graph(write(tmp_path, text, "m.mtx"))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("matrix", [MATRIX, MATRIX[:3]])
def test_scipy_archives(tmp_path, layout, matrix):
    sparse.save_npz(tmp_path / "m.npz", sparse.coo_array(matrix).asformat(layout))
    assert np.array_equal(dense(io.read_graph(tmp_path / "m.npz")), matrix)


@pytest.mark.parametrize(
    "arrays",
    [
        {"edge_index": ENDS, "edge_weight": CSR.data, "num_nodes": 4},
        {"edges": ENDS.T.astype(">u2"), "weights": CSR.data, "node_features": MATRIX},
        {"source": ENDS[0], "target": ENDS[1], "weight": CSR.data, "val_mask": np.ones(4, bool)},
        {"adj": MATRIX},
        {f"adj_matrix.{name}": part for name, part in PARTS.items()},
    ],
)
def test_numpy_layouts(tmp_path, arrays):
    data = io.read_graph(archive(tmp_path, **arrays))
    assert np.array_equal(dense(data), MATRIX)
    assert data.y is None


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def test_sparse_features_and_pickles_left_alone(tmp_path):
    arrays = {f"{kind}_{name}": part for kind in ("adj", "attr") for name, part in PARTS.items()}
    trap = np.array([Trap()])
    names = {"labels": list("baab"), "node_names": list("wxyz"), "metadata": trap}
    data = io.read_graph(archive(tmp_path, **arrays, **names))
    assert np.array_equal(data.x, MATRIX)
    assert (data.y.tolist(), data.classes, data.names) == ([1, 0, 0, 1], ["a", "b"], list("wxyz"))
    assert "not used: metadata" in data.notes
    with pytest.raises(ValueError, match=r"x cannot be read .* pickle"):
        io.read_graph(archive(tmp_path, edge_index=ENDS, x=trap))


def test_splits(tmp_path):
    masks = np.eye(2, 4, dtype=bool)
    path = archive(tmp_path, adj=MATRIX, train_masks=masks, valid_mask=masks.T, idx_test=[3])
    data = io.read_graph(path, split=1)
    assert data.train_mask.tolist() == data.val_mask.tolist() == [False, True, False, False]
    assert data.test_mask.tolist() == [False, False, False, True]
    with pytest.raises(ValueError, match="--split must be from 0 to 1, got 2"):
        io.read_graph(path, split=2)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        (PARTS | {"indices": [1, 2, 0, 9]}, "do not agree"),
        (PARTS | {"indptr": [0, 900, 0, 0, 0]}, "indptr must ascend"),
        (PARTS | {"indices": [1.5, 2, 0, 2]}, "indices must hold integers"),
        ({"format": "csr", "shape": [4, 4]}, "expected an array named data"),
        ({"edges": np.zeros((3, 3), int)}, r"edges must have shape \[edges, 2\]"),
        ({"edge_index": ENDS, "edge_weight": [1]}, "a row for each of 4 edges, got 1"),
        ({"adj": MATRIX, "x": MATRIX[:3]}, "x must have 4 rows, as the matrix has, got 3"),
        ({"adj": MATRIX, "train_idx": [4]}, r"train_idx must hold ids in \[0, 4\), got 4"),
    ],
)
def test_broken_archives(tmp_path, arrays, words):
    with pytest.raises(ValueError, match=rf"graph\.npz: .*{words}"):
        io.read_graph(archive(tmp_path, **arrays))


def lying_archive(folder):
    header = BytesIO()
    claim = {"descr": "<i8", "fortran_order": False, "shape": (2, 10**12)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(folder / "graph.npz", "w") as file:
        file.writestr("edge_index.npy", header.getvalue())
    return folder / "graph.npz"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda at: write(at, f"{BANNER}{10**12} {10**12} 1\n1 1 1\n"), "line 2 claims 1,000,0"),
        (lambda at: write(at, f"{BANNER}3 3 {10**12}\n1 1 1\n"), "0 edges, and a graph has"),
        (lambda at: write(at, f"{BANNER}{10**8} {10**8} 1\n1 1 1\n"), "would take 4.5 GiB"),
        (lambda at: archive(at, **PARTS | {"shape": [4, 10**12]}), "shape claims 1,000,0"),
        (lambda at: archive(at, edge_index=[[0], [10**12]]), "the largest id claims 1,000,0"),
        (lambda at: archive(at, edge_index=ENDS, num_nodes=10**12), "num_nodes claims 1,000,0"),
        (lying_archive, "claims the shape"),
    ],
)
def test_sizes_past_the_limits_allocate_nothing(tmp_path, monkeypatch, make, words):
    monkeypatch.setattr(_limits, "memory", lambda: 2**30)
    path = make(tmp_path)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=words):
            io.read_graph(path)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def test_tolokers(shared_file):
    data = io.read_graph(shared_file("tolokers.npz"), undirected=True, split=9)
    assert (data.graph.num_nodes, data.graph.num_edges) == (11758, 2 * 519000)
    assert np.array_equal(data.test_mask, np.load(shared_file("tolokers.npz"))["test_masks"][9])
