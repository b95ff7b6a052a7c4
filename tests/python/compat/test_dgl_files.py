import gzip
import hashlib
import io
import tarfile
import zipfile

import pytest
import torch
from dgl_scenes import DATA, Stage, plain, things_to_save
from dgl_typed_scenes import typed_things_to_save

from edgewise.compat import dgl

utils = dgl.data.utils


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graphs.bin"


@pytest.mark.parametrize("name", ["dgl-2.3-graphs.bin", "dgl-edgewise-graphs.bin"])
def test_stored_files_open(name):
    graphs, labels = things_to_save(dgl)
    assert plain(dgl.load_graphs(DATA / name)) == plain((graphs, labels))
    assert plain(dgl.load_graphs(DATA / name, [3, 1])[0]) == plain([graphs[3], graphs[1]])
    assert plain(utils.load_labels(DATA / name)) == plain(labels)


def test_we_write_the_bytes_that_dgl_was_seen_to_read(path):
    dgl.save_graphs(path, *things_to_save(dgl))
    assert path.read_bytes() == (DATA / "dgl-edgewise-graphs.bin").read_bytes()


def test_typed_graphs_pass_both_ways(path):
    things = typed_things_to_save(dgl)
    assert plain(dgl.load_graphs(DATA / "dgl-2.3-typed-graphs.bin")) == plain(things)
    dgl.save_graphs(path, *things)
    assert plain(dgl.load_graphs(path)) == plain(things)
    assert path.read_bytes() == (DATA / "dgl-edgewise-typed-graphs.bin").read_bytes()


def test_awkward_tensors_come_back(path):
    g = dgl.create_block(([0, 2], [0, 0]))
    g.srcdata.update(mask=torch.tensor([True, False, True]), none=torch.ones(3, 0))
    g.edata["turned"] = torch.randn(3, 2, requires_grad=True).T
    labels = {"scalar": torch.tensor(2.5), "strided": torch.arange(4)[::4]}
    dgl.save_graphs(path, g, labels)
    assert plain(dgl.load_graphs(path)) == plain(([g], labels))


def test_a_truncated_file_is_refused(path):
    whole = (DATA / "dgl-2.3-graphs.bin").read_bytes()
    for size in (0, 7, 20, *range(4090, len(whole), 37), len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(dgl.DGLError, match=r"graphs\.bin is (truncated|not a file)"):
            dgl.load_graphs(path)


def test_damage_is_refused_or_leaves_the_tensors_as_they_were(path):
    g = Stage(dgl, "damage").graph(3, 2)
    dgl.save_graphs(path, g)
    whole, refused = path.read_bytes(), 0
    for at in (*range(32), *range(4096, len(whole))):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            (loaded,), _ = dgl.load_graphs(path)
        except (dgl.DGLError, NotImplementedError):
            refused += 1
        else:
            assert plain(loaded) == plain(g), at
    assert refused > (len(whole) - 4096) / 2


def test_other_files_are_refused_by_name(path):
    with pytest.raises(dgl.DGLError, match="there is no file"):
        dgl.load_graphs(path)
    whole = (DATA / "dgl-2.3-graphs.bin").read_bytes()
    path.write_bytes(whole[:8] + b"\1" + whole[9:])
    with pytest.raises(dgl.DGLError, match="version 1 of DGL's format"):
        dgl.load_graphs(path)
    with pytest.raises(dgl.DGLError, match=r"in \[0, 4\), got 4"):
        dgl.load_graphs(DATA / "dgl-2.3-graphs.bin", [4])


def test_a_failed_save_leaves_the_old_file(path):
    g = dgl.rand_graph(3, 2)
    dgl.save_graphs(path, g)
    before = path.read_bytes()
    g.ndata["z"] = torch.ones(3, dtype=torch.complex64)
    with pytest.raises(dgl.DGLError, match="'z' cannot be saved"):
        dgl.save_graphs(path, [dgl.rand_graph(2, 1), g])
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_data_set_is_processed_once_and_again_if_its_cache_is_damaged(tmp_path, path):
    steps = []

    class Rings(dgl.data.DGLDataset):
        def process(self):
            steps.append("process")
            self.graphs = [dgl.graph(([0, 1], [1, 0]))]

        def has_cache(self):
            return path.exists()

        def save(self):
            dgl.save_graphs(path, self.graphs)

        def load(self):
            self.graphs = dgl.load_graphs(path)[0]

    first, second = (Rings("rings", raw_dir=str(tmp_path)) for _ in range(2))
    assert (steps, plain(first.graphs)) == (["process"], plain(second.graphs))
    assert second.save_path == str(tmp_path / "rings")
    path.write_bytes(b"")
    with pytest.warns(dgl.base.DGLWarning, match="cache did not load"):
        Rings("rings", raw_dir=str(tmp_path))
    assert steps == ["process"] * 2


def test_a_download_is_checked_before_it_replaces_anything(tmp_path):
    source, folder = tmp_path / "table.csv", tmp_path / "downloads"
    source.write_bytes(b"old")
    folder.mkdir()
    utils.download(source.as_uri(), folder, sha1_hash=hashlib.sha1(b"old").hexdigest())
    source.write_bytes(b"new")
    utils.download(source.as_uri(), folder, overwrite=False)
    with pytest.raises(OSError, match="SHA-1"):
        utils.download(source.as_uri(), folder, sha1_hash="0" * 40, retries=2)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == {"table.csv": b"old"}


def test_archives_unpack_inside_their_folder_only(tmp_path):
    def tar(name, member):
        with tarfile.open(tmp_path / name, "w:gz") as archive:
            archive.addfile(tarfile.TarInfo(member), io.BytesIO())

    tar("a.tgz", "a")
    tar("outside.tgz", "../outside")
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("b", "")
    (tmp_path / "c.gz").write_bytes(gzip.compress(b""))
    for name in ("a.tgz", "b.zip", "c.gz"):
        utils.extract_archive(tmp_path / name, tmp_path / "out")
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["a", "b", "c"]
    with pytest.raises(tarfile.TarError):
        utils.extract_archive(tmp_path / "outside.tgz", tmp_path / "out")
    assert not (tmp_path / "outside").exists()
