import json
import os
import pickle
import re
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import edgewise as ew
import ranks
from edgewise import cli
from edgewise.distributed import _assign, _folder, _source, open_part, partition

FIXTURE = Path(__file__).parent / "data" / "partition-format-1"
METHODS = ["metis", "stream"]


def parts_of(root, count):
    return [_folder.read_part(root, index, count) for index in range(count)]


def reassembled(parts):
    """The arrays that the parts were made from, and each node's part."""
    ids = np.concatenate([part.node_ids for part in parts])
    joined = {name: np.concatenate([p._arrays[name] for p in parts]) for name in parts[0]._arrays}
    degrees = np.concatenate([np.diff(part._arrays["offsets"]) for part in parts])
    by_edge, by_node = np.argsort(joined["edge_ids"]), np.argsort(ids)
    arrays = {"edge_index": np.stack([ids[joined["columns"]], ids.repeat(degrees)])[:, by_edge]}
    arrays |= {name: joined[name][by_node] for name in _folder.NODE_DATA if name in joined}
    if "edge_weight" in joined:
        arrays["edge_weight"] = joined["edge_weight"][by_edge]
    owners = np.arange(len(parts)).repeat([part.num_nodes for part in parts])
    return arrays, owners[by_node]


def files_of(root):
    return {p.relative_to(root): p.read_bytes() for p in root.rglob("*") if p.is_file()}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("nodes", "edges", "count"), [(400, 4000, 1), (400, 4000, 3), (12, 0, 12)])
def test_nothing_is_lost_and_the_report_is_true(tmp_path, method, nodes, edges, count):
    data = ranks.made_up(nodes, edges) | {"edge_weight": np.arange(edges, dtype=np.float32)}
    report = partition(data, count, tmp_path / "out", method=method)
    arrays, owners = reassembled(parts_of(tmp_path / "out", count))
    np.testing.assert_equal(arrays, data)
    src, dst = owners[data["edge_index"]]
    assert report.cut_edges == (src != dst).sum()
    wanted = (owners, dst, owners[data["train_mask"]])
    assert [report.nodes, report.edges, report.train_nodes] == [
        np.bincount(ids, minlength=count).tolist() for ids in wanted
    ]


@pytest.mark.parametrize("method", METHODS)
def test_communities_stay_whole_and_every_load_is_shared(tmp_path, method):
    """A quarter of the communities have all the training nodes, and another most of the edges."""
    rng = np.random.default_rng(0)
    community = rng.choice(64, 100_000, p=np.repeat([1, 5, 1, 1], 16) / 128)
    src, dst = 100 * community + rng.integers(100, size=(2, 100_000))
    dst[:3000] = rng.integers(6400, size=3000)
    names = rng.permutation(6400)
    data = {"edge_index": names[np.stack([src, dst])], "train_mask": np.argsort(names) < 1600}
    report = partition(data, 4, tmp_path / "out", method=method)
    assert report.cut_edges < (0.1 if method == "metis" else 0.25) * 100_000  # chance: 0.75
    for counts in (report.nodes, report.edges, report.train_nodes):
        assert max(counts) < 1.05 * np.mean(counts)


def test_a_folder_of_arrays_in_small_pieces_gives_the_same(tmp_path, monkeypatch):
    data = ranks.made_up()
    np.savez(tmp_path / "data.npz", **data)
    partition(tmp_path / "data.npz", 3, tmp_path / "whole", method="stream")
    (tmp_path / "arrays").mkdir()
    data |= {"edge_index": np.asfortranarray(data["edge_index"], ">u2"), "y": data["y"][:, None]}
    for name, array in data.items():
        np.save(tmp_path / "arrays" / name, array)
    monkeypatch.setattr(_source, "PIECE", 333)
    monkeypatch.setattr(_assign, "SLAB", 90)
    partition(tmp_path / "arrays", 3, tmp_path / "pieces", method="stream")
    assert files_of(tmp_path / "pieces") == files_of(tmp_path / "whole")


def test_the_command_reports_the_cut_and_the_balance(tmp_path, capsys, shared_file):
    command = ["partition", str(shared_file("cora.npz")), "--parts", "4", "--out", str(tmp_path)]
    assert cli.main(command) == 0
    out = capsys.readouterr().out
    assert "4 parts by metis" in out
    assert float(re.search(r"edge cut: [\d,]+ of 10,556 \((.*)%\)", out)[1]) < 12
    balance = re.search(r"balance .*: nodes (.*), edges (.*), training nodes (.*)", out)
    assert max(map(float, balance.groups())) < 1.06
    before = files_of(tmp_path)
    assert cli.main(command) == 1
    assert "exists already" in capsys.readouterr().err
    assert files_of(tmp_path) == before


def test_a_missing_metis_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(ImportError, match=r"pip install 'edgewise\[partition\]'"):
        partition(ranks.made_up(), 2, tmp_path / "out")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"edge_index": np.array([[0, 1], [1, 400]])}, r"dst of edge 1 must be in \[0, 400\)"),
        ({"edge_index": np.array([[-1], [1]])}, r"src of edge 0 must be in \[0, 400\), got -1"),
        ({"edge_index": np.zeros((5, 2), int)}, r"must have shape \[2, edges\], got \[5, 2\]"),
        ({"edge_index": np.zeros((2, 5))}, "edge_index must hold integers, got float64"),
        ({"y": np.zeros(7)}, "y must have 400 rows, got 7"),
        ({"x": np.zeros(400)}, r"x must have shape \[nodes, features\]"),
        ({"y": np.full(400, "a")}, "y must hold numbers"),
        ({"val_mask": np.arange(400)}, "val_mask must hold only true and false"),
        ({"edge_weight": np.ones(3)}, r"edge_weight must have shape \[4000\]"),
        ({"edge_weight": np.full(4000, np.nan)}, r"edge_weight\[0\] must be finite"),
        ({"labels": np.ones(400)}, "must be among edge_index, .* got labels"),
        ({"parts": 401}, "parts must be from 1 to the 400 nodes, got 401"),
    ],
)
def test_bad_data_is_named(tmp_path, change, words):
    data = ranks.made_up() | change
    count = data.pop("parts", 2)
    with pytest.raises(ValueError, match=words):
        partition(data, count, tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_a_bipartite_graph_is_named(tmp_path):
    with pytest.raises(ValueError, match="partitioning needs a graph with one set of nodes"):
        partition(ew.io.GraphData(ew.Graph([0], [1], num_src=2, num_dst=3)), 2, tmp_path / "out")


def test_a_bad_folder_of_arrays_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"a folder must hold edge_index\.npy"):
        partition(tmp_path, 2, tmp_path / "out")
    path = tmp_path / "edge_index.npy"
    np.save(path, np.array([None]))
    pickled = path.read_bytes()
    np.save(path, np.zeros((2, 9), int))
    for content in (b"", b"0,1\n", pickled, path.read_bytes()[:-1]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"edge_index\.npy must be a whole NumPy array"):
            partition(tmp_path, 1, tmp_path / "out")


def _killed_before_the_manifest(out):
    _folder.write_manifest = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    partition(ranks.made_up(), 2, out)


def test_the_folder_appears_whole_or_not_at_all(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(_folder, "write_manifest", full_disk)
        with pytest.raises(OSError, match="No space"):
            partition(ranks.made_up(), 2, tmp_path / "out")
    assert not any(tmp_path.iterdir())
    with ranks.started(1, _killed_before_the_manifest, tmp_path / "out") as job:
        assert job.status(0) == -signal.SIGKILL
    assert not (tmp_path / "out").exists()
    assert partition(ranks.made_up(), 2, tmp_path / "out").cut_edges


def test_format_1_still_opens():
    arrays, owners = reassembled(parts_of(FIXTURE, 2))
    ring = np.arange(12)
    np.testing.assert_equal(arrays["edge_index"], [[*ring, 3], [*((ring + 1) % 12), 3]])
    np.testing.assert_equal(arrays["x"], np.stack([ring, ring % 2], 1))
    np.testing.assert_equal(arrays["edge_weight"], np.arange(13))
    np.testing.assert_equal(arrays["y"], ring % 2)
    np.testing.assert_equal(arrays["val_mask"], ring % 3 == 1)
    assert np.bincount(owners).tolist() == [6, 6]


def test_any_damage_is_named_and_only_to_its_own_part(tmp_path):
    root = shutil.copytree(FIXTURE, tmp_path / "copy")
    for path in sorted((root / "part-1").iterdir()):
        whole = path.read_bytes()
        for content, words in [
            (whole[:-1] + bytes([whole[-1] ^ 1]), "has the wrong checksum"),
            (whole[:-1], f"has {len(whole) - 1} bytes and not {len(whole)}"),
            (None, "is missing"),
        ]:
            path.write_bytes(content) if content else path.unlink()
            with pytest.raises(ValueError, match=f"part 1 is damaged, for {path} {words}"):
                _folder.read_part(root, 1, 2)
        assert _folder.read_part(root, 0, 2).num_nodes == 6
        path.write_bytes(whole)


def test_the_manifest_is_checked(tmp_path):
    root = shutil.copytree(FIXTURE, tmp_path / "copy")
    path = root / "partition.json"
    text = path.read_text()
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert _folder.read_part(root, 0, 2).total_edges == 13
    with pytest.raises(ValueError, match=r"has 2 parts but the world size is 1: .*-per-node 2"):
        open_part(root)
    for content, words in [
        (text[:-9], "is damaged"),
        ("[]", "is damaged"),
        (text.replace('"nodes": 6', '"nodes": 7'), "its checksum is wrong"),
        (json.dumps(json.loads(text) | {"format": 2}), "is in format 2, .* upgrade edgewise"),
    ]:
        path.write_text(content)
        with pytest.raises(ValueError, match=words):
            _folder.read_part(root, 0, 2)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=r"no .*partition\.json"):
        open_part(root)


def test_a_part_is_mapped_and_its_files_never_change(tmp_path):
    data = ranks.made_up()
    partition(data | {"x": torch.from_numpy(data["x"]).half()}, 1, tmp_path)
    part = open_part(tmp_path)
    assert str(tmp_path / "part-0" / "x.npy") in Path("/proc/self/maps").read_text()
    part.x.zero_()
    assert torch.equal(open_part(tmp_path).x, torch.from_numpy(data["x"]).half())


def test_only_open_part_makes_a_part():
    with pytest.raises(TypeError, match="comes from open_part"):
        ew.distributed.Part()
    part = pickle.loads(pickle.dumps(_folder.read_part(FIXTURE, 1, 2)))
    assert repr(part).startswith("Part(index=1, num_parts=2, first=6,")
