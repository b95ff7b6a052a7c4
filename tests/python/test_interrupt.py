"""Ctrl-C stops each command without a traceback, and leaves the files as they were."""

import os
import signal
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch

import edgewise as ew
import ranks
from edgewise import _C, _interrupt, _metis, cli
from edgewise.distributed import _folder

START = """
import signal, sys, _edgewise_command
signal.signal(signal.SIGINT, signal.default_int_handler)
def on_event(event, args):
    if event == "import" and args[0] == %r:
        print("now", file=sys.stderr, flush=True)
sys.addaudithook(on_event)
sys.exit(_edgewise_command.main())
"""


def interrupted(arguments, cue, module=None):
    """The status, and what it printed after the cue."""
    command = [sys.executable, "-c", START % module, *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert any(cue in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        rest = process.stdout.read()
    assert "Traceback" not in rest
    return process.returncode, rest


def test_while_pytorch_is_imported():
    assert interrupted(["info"], "now", "torch") == (-signal.SIGINT, "")


@pytest.mark.parametrize("options", [[], pytest.param(["--fanout", "5,5"], marks=pytest.mark.slow)])
def test_training(options, tmp_path):
    np.savez(tmp_path / "d.npz", **ranks.made_up())
    arguments = ["train", tmp_path / "d.npz", "--model", "gcn", "--epochs", 10**9, *options]
    status, rest = interrupted([*arguments, "--export", tmp_path / "m.plan"], "epoch/s")
    assert (status, rest.splitlines()[-1]) == (130, "edgewise: interrupted")
    assert [path.name for path in tmp_path.iterdir()] == ["d.npz"]


def press(*_):
    signal.raise_signal(signal.SIGINT)


def pressing_after(function):
    def call(*args, **named):
        function(*args, **named)
        press()

    return call


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A folder with a graph in it, and Ctrl-C as on a terminal: a background job ignores it."""
    monkeypatch.chdir(tmp_path)
    np.savez("d.npz", **ranks.made_up())
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield tmp_path
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def stops_cleanly(here, capsys):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in here.rglob("*")}

    def check(words):
        before = contents()
        assert cli.main(words.split()) == 130
        assert capsys.readouterr().err.endswith("\nedgewise: interrupted\n")
        assert contents() == before
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    return check


def test_a_reader_that_makes_another_error_of_it(stops_cleanly, monkeypatch):
    def read(*_):
        try:
            press()
        except KeyboardInterrupt:
            raise ValueError("the file is damaged") from None

    monkeypatch.setattr(ew.io, "read_graph", read)
    stops_cleanly("info d.npz")


def test_saving_a_checkpoint(stops_cleanly, monkeypatch):
    assert cli.main(["train", "d.npz", "--checkpoint", "run.pt", "--epochs", "1"]) == 0
    monkeypatch.setattr(torch, "save", pressing_after(torch.save))
    stops_cleanly("train d.npz --checkpoint run.pt --epochs 2")


def test_writing_a_partition_and_again_while_it_is_removed(stops_cleanly, monkeypatch):
    monkeypatch.setattr(_folder, "write_manifest", press)
    monkeypatch.setattr(os, "rmdir", pressing_after(os.rmdir))
    stops_cleanly("partition d.npz --parts 2 --out parts --method stream")


def test_writing_a_timeline(stops_cleanly, monkeypatch):
    ew.plan.compile(torch.relu, torch.ones(2)).save("m.plan")
    assert cli.main(["plan", "m.plan", "--trace", "earlier.json"]) == 0
    opened = Path.open

    def opening(path, mode="r", *args, **named):
        if "r" not in mode:
            opened(path, mode).close()
            press()
        return opened(path, mode, *args, **named)

    monkeypatch.setattr(Path, "open", opening)
    stops_cleanly("plan m.plan --trace earlier.json")


def test_long_calls_into_c_are_not_waited_for(here, monkeypatch):
    """The default action kills the process, so there must be nothing to remove."""
    seen = []

    def look(*_):
        seen.append((signal.getsignal(signal.SIGINT), [path.name for path in here.iterdir()]))
        raise RuntimeError("far enough")

    metis = types.SimpleNamespace(METIS_PartGraphKway=look, METIS_PartGraphRecursive=look)
    monkeypatch.setattr(_metis, "library", lambda: (metis, np.dtype("i8")))
    monkeypatch.setattr(_C, "device_check", look)
    monkeypatch.setattr(_C, "devices", list)
    cli.main(["partition", "d.npz", "--parts", "2", "--out", "parts"])
    cli.main(["info", "--check"])
    assert seen == [(signal.SIG_DFL, ["d.npz"])] * 2
    with pytest.raises(RuntimeError, match="far enough"):
        ew.distributed.partition("d.npz", 2, "parts")
    assert seen[-1][0] is signal.default_int_handler  # a caller's process is not ours to kill


def test_a_job_that_ignores_it_goes_on_doing_so(here):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with _interrupt.command(), _interrupt.at_once():
        assert signal.getsignal(signal.SIGINT) is signal.SIG_IGN
