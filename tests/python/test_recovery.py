"""`edgewise train` on several ranks: starting it, losing a rank, and resuming."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import ranks
from edgewise import _train, cli, io
from edgewise.distributed import _communicator, partition

FIXTURES = Path(__file__).parent / "data"
SAMPLED = ["--fanout", "4,3", "--batch-size", "32"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    np.savez(root / "data.npz", **ranks.made_up())
    for count in (2, 3):
        partition(io.read_graph(root / "data.npz", undirected=True), count, root / str(count))
    return root


def alone(capsys, *args):
    status = cli.main(["train", *map(str, args)])
    out, err = capsys.readouterr()
    return out.splitlines() if status == 0 else err


def saved(path):
    state = torch.load(path, weights_only=True)
    return {key: state[key] for key in ("epoch", "best", "weights", "best_weights", "random")}


def _train_until(fault, *args):
    """Rank 1 is sent `fault` in the middle of the fourth epoch's first step."""
    run_epoch = _train.Trainer.run_epoch

    def doomed(self):
        if self.epoch == 3 and os.environ["RANK"] == "1":
            self.model.second.on = lambda *_: os.kill(os.getpid(), fault)
        return run_epoch(self)

    _train.Trainer.run_epoch = doomed
    ranks.train(*args)


@pytest.mark.parametrize(
    ("options", "fault"),
    [([], signal.SIGKILL), (SAMPLED, signal.SIGKILL), (SAMPLED, signal.SIGSTOP)],
    ids=["full", "sampled", "silent"],
)
def test_a_lost_rank_ends_the_rest_and_a_restart_gives_the_same_bits(
    folder, tmp_path, options, fault
):
    # A death is seen at once, whatever the timeout; silence only by waiting.
    silent = fault == signal.SIGSTOP
    command = [folder / "3", *options, "--epochs", 7, "--checkpoint"]
    broken = [*command, tmp_path / "broken.pt", "--checkpoint-every", 2]
    with ranks.started(3, _train_until, fault, *broken, "--timeout", 8 if silent else 9999) as job:
        for rank in (0, 2):
            assert job.status(rank) == 1, job.errors()
            last = job.text(rank, 2).splitlines()[-1]
            assert last.startswith(f"edgewise: error: rank {rank} lost contact with another rank")
            assert last.endswith(f"the same command resumes from {tmp_path / 'broken.pt'}")
    assert saved(tmp_path / "broken.pt")["epoch"] == 2
    if silent:
        return
    with ranks.started(3, ranks.train, *broken) as job:
        job.results()
        assert "after epoch 2" in job.text(0, 1)
        assert job.text(1, 1) == ""
    ranks.launch(3, ranks.train, *command, tmp_path / "whole.pt")
    torch.testing.assert_close(
        *(saved(tmp_path / f"{n}.pt") for n in ("broken", "whole")), rtol=0, atol=0
    )


def _sockets():
    return sum(link.is_socket() for link in Path("/proc/self/fd").iterdir())


def _train_and_count_sockets(*args):
    """How many more than at the start are open just before `leave`, and just after."""
    leave, before, counts = _communicator.leave, _sockets(), []

    def counted():
        counts.append(_sockets() - before)
        leave()
        counts.append(_sockets() - before)

    _communicator.leave = counted
    gc.disable()
    ranks.train(*args)
    return counts


@pytest.mark.parametrize("options", [[], SAMPLED], ids=["full", "sampled"])
def test_leaving_closes_every_group(folder, options):
    # One that is left for a later destructor can deadlock with its own threads.
    command = [folder / "3", *options, "--epochs", 1]
    for during, after in ranks.launch(3, _train_and_count_sockets, *command):
        assert during > 0
        assert after == 0


def refusal(size, *args):
    with ranks.started(size, ranks.train, *args) as job:
        assert [job.status(rank) for rank in range(size)] == [1] * size, job.errors()
        assert " nodes, " not in job.text(0, 1)
        (last,) = {job.text(rank, 2).splitlines()[-1] for rank in range(size)}
        return last


def test_every_rank_names_what_is_wrong_before_training(folder, tmp_path):
    assert "has 3 parts but the world size is 2" in refusal(2, folder / "3")
    assert "2 ranks need a folder from `edgewise partition" in refusal(2, folder / "data.npz")
    assert "--seed must be the same on every rank" in refusal(2, folder / "2", "--seed", "RANK")
    damaged = shutil.copytree(folder / "2", tmp_path / "0") / "part-1" / "x.npy"
    damaged.write_bytes(damaged.read_bytes()[:-4] + b"oops")
    assert f"rank 1: part 1 is damaged, for {damaged} has the wrong" in refusal(2, tmp_path / "0")
    data = ranks.made_up()
    data["x"][123, 4] = np.inf
    partition(data, 2, tmp_path / "1")
    assert "the partition's checksum must be the same" in refusal(2, tmp_path / "RANK")
    assert "x[123, 4] must be finite, got inf" in refusal(2, tmp_path / "1")


@pytest.mark.parametrize("options", [[], SAMPLED], ids=["full", "sampled"])
def test_one_process_resumes_too(folder, tmp_path, capsys, options):
    command = [folder / "data.npz", *options, "--checkpoint"]
    whole = alone(capsys, *command, tmp_path / "whole.pt", "--epochs", 6)
    for epochs in (2, 6, 6):
        resumed = alone(capsys, *command, tmp_path / "parts.pt", "--epochs", epochs)
    assert resumed[-2:] == whole[-2:]
    torch.testing.assert_close(
        *(saved(tmp_path / f"{n}.pt") for n in ("parts", "whole")), rtol=0, atol=0
    )


def test_a_checkpoint_is_never_lost_or_misused(folder, tmp_path, capsys, monkeypatch):
    path = tmp_path / "run.pt"
    command = [folder / "data.npz", "--checkpoint", path, "--epochs"]
    alone(capsys, *command, 1)
    whole = path.read_bytes()

    def full_disk(content, file):
        file.write(b"half")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", full_disk)
        assert "could not write the checkpoint" in alone(capsys, *command, 2)
    assert "where --seed was 0, and now it is 1" in alone(capsys, *command, 2, "--seed", 1)
    np.savez(tmp_path / "other.npz", **ranks.made_up(edges=4001))
    assert "the data's checksum was" in alone(capsys, tmp_path / "other.npz", *command[1:], 2)
    assert "the world size was 1, and now it is 2" in refusal(2, folder / "2", *command[1:], 2)
    assert sorted(p.name for p in tmp_path.iterdir()) == ["other.npz", "run.pt"]
    assert path.read_bytes() == whole
    at = whole.index(saved(path)["weights"]["embed.weight"].numpy().tobytes())
    flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    for content in (b"", whole[:-50], flipped, (folder / "data.npz").read_bytes()):
        path.write_bytes(content)
        assert "is damaged, or is not a checkpoint" in alone(capsys, *command, 2)
        assert path.read_bytes() == content


def test_a_format_1_checkpoint_resumes(tmp_path):
    path = shutil.copy(FIXTURES / "checkpoint-format-1.pt", tmp_path)
    command = [FIXTURES / "partition-format-1", "--model", "gcn", "--checkpoint", path]
    with ranks.started(2, ranks.train, *command, "--epochs", 3) as job:
        job.results()
        assert "after epoch 2" in job.text(0, 1)
    assert saved(path)["epoch"] == 3


def test_a_format_1_checkpoint_keeps_its_recipe(tmp_path, capsys):
    """Its run took the edges one way, no weights and no text, and trained GAT."""
    path = shutil.copy(FIXTURES / "run-format-1" / "checkpoint.pt", tmp_path)
    edges, nodes = (FIXTURES / "run-format-1" / f"{name}.csv" for name in ("edges", "nodes"))
    for epochs in (4, 6):
        lines = alone(capsys, edges, "--nodes", nodes, "--checkpoint", path, "--epochs", epochs)
        assert lines[0] == "gat on 30 nodes, 60 edges, 3 features, 2 classes"
    expected = json.loads((FIXTURES / "run-format-1" / "best-after-6.json").read_text())
    assert saved(path)["best"] == pytest.approx(expected, rel=1e-4)


def test_a_format_2_checkpoint_resumes(tmp_path, capsys):
    """Its run had --model gcn --directed, which the command that resumes need not repeat."""
    path = shutil.copy(FIXTURES / "checkpoint-format-2.pt", tmp_path)
    edges, nodes = (FIXTURES / "run-format-1" / f"{name}.csv" for name in ("edges", "nodes"))
    command = [edges, "--nodes", nodes, "--epochs", 6, "--checkpoint"]
    lines = alone(capsys, *command, path)
    assert lines[2].endswith("after epoch 3")
    alone(capsys, *command, tmp_path / "whole.pt", "--model", "gcn", "--directed")
    torch.testing.assert_close(saved(path)["weights"], saved(tmp_path / "whole.pt")["weights"])


def test_a_killed_runs_drafts_go_when_it_resumes(folder, tmp_path, capsys):
    dead = subprocess.run(["sh", "-c", "echo $$"], capture_output=True, text=True).stdout.strip()
    kept = [f".run.pt.partial-{os.getppid()}-0a", f".other.pt.partial-{dead}-0a"]
    for name in (*kept, f".run.pt.partial-{dead}-0a", ".run.pt.partial-0123abcd"):
        (tmp_path / name).write_text("half")
    alone(capsys, folder / "data.npz", "--checkpoint", tmp_path / "run.pt", "--epochs", 1)
    assert {path.name for path in tmp_path.iterdir()} == {*kept, "run.pt"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--batch-size", 5], "--batch-size needs --fanout"),
        (["--checkpoint-every", 5], "--checkpoint-every needs --checkpoint"),
        (["--checkpoint", "no/such/folder/run.pt"], "--checkpoint must name a file in a folder"),
        (["--device", "cuda"], "there is no device cuda:99"),
        (["--checkpoint", "a", "--export", "a"], "--export must name another file"),
    ],
)
def test_bad_options_are_named(folder, capsys, monkeypatch, options, words):
    monkeypatch.setenv("LOCAL_RANK", "99")
    assert words in alone(capsys, folder / "data.npz", *options)


@pytest.mark.parametrize("fanout", ["15", "15,10,5", "15,0", "1.5,2", ""])
def test_a_bad_fanout_is_named(capsys, fanout):
    with pytest.raises(SystemExit):
        cli.main(["train", "data.npz", "--fanout", fanout])
    assert "for each of two layers" in capsys.readouterr().err


def test_one_part_needs_no_launcher(folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "1")
    partition(io.read_graph(folder / "data.npz", undirected=True), 1, tmp_path / "1")
    command = [*SAMPLED, "--epochs", 3]
    assert alone(capsys, tmp_path / "1", *command) == alone(capsys, folder / "data.npz", *command)
    command += ["--export", tmp_path / "model.plan"]
    assert "--export needs the whole graph" in alone(capsys, tmp_path / "1", *command)
    assert f"plan: {command[-1]}" in alone(capsys, folder / "data.npz", *command)


def test_torchrun_is_the_whole_command(folder, capsys):
    options = ["--epochs", "30", "--dropout", "0"]
    command = [*TORCHRUN, "--nnodes=1", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command += ["--local-addr=127.0.0.1", "--nproc-per-node", "2", "-m", "edgewise", "train"]
    result = subprocess.run(
        [*command, folder / "2", *options],
        capture_output=True,
        text=True,
        timeout=ranks.PATIENCE,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[-2:] == alone(capsys, folder / "data.npz", *options)[-2:]


# In a namespace of its own: makes a second one, joins the two by a virtual cable, and runs the
# command in each, with a folder that has only that host's part. Nothing else can be reached.
TWO_HOSTS = r"""
set -e
unshare --net sleep 600 >/dev/null 2>&1 & far=$!
trap 'kill $far' EXIT
while [ "$(readlink /proc/$far/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.05; done
ip link add cable type veth peer name cable netns $far
host='n=$0; ip link set lo up && ip addr add 192.0.2.$((n + 1))/24 dev cable &&
  ip link set cable up && cd $n && exec env PET_NODE_RANK=$n GLOO_SOCKET_IFNAME=cable "$@"'
nsenter --net=/proc/$far/ns/net sh -c "$host" 1 "$@" & other=$!
sh -c "$host" 0 "$@"
wait $other
"""


def test_two_hosts_in_network_namespaces(folder, tmp_path, capsys):
    for tool in ("unshare", "nsenter", "ip"):
        if not shutil.which(tool):
            pytest.skip(f"needs the program {tool}")
    inside = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    inside += ["sh", "-c", TWO_HOSTS, "hosts"]
    for rank in range(2):
        own = tmp_path / str(rank) / "parts"
        shutil.copytree(folder / "2", own, ignore=shutil.ignore_patterns(f"part-{1 - rank}"))

    def run(*command):
        return subprocess.run(
            [*inside, *command],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=ranks.PATIENCE,
        )

    trial = run("readlink", "/proc/self/ns/net")
    if trial.returncode:
        pytest.skip(f"network namespaces are not permitted here: {trial.stderr.strip()}")
    assert len(set(trial.stdout.split())) == 2
    options = ["--model", "sage", "--epochs", "10", "--dropout", "0", *SAMPLED]
    hosts = ["--nnodes", "2", "--master-addr", "192.0.2.1", "--nproc-per-node", "1"]
    result = run(*TORCHRUN, *hosts, "-m", "edgewise", "train", "parts", *options)
    assert result.returncode == 0, result.stderr
    assert "over 2 ranks" in result.stdout
    assert result.stdout.splitlines()[-2:] == alone(capsys, folder / "data.npz", *options)[-2:]
