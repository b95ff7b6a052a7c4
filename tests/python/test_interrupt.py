import signal
import subprocess
import sys

import numpy as np
import pytest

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
    rng, split = np.random.default_rng(0), np.arange(90) // 30
    masks = {f"{name}_mask": split == i for i, name in enumerate(("train", "val", "test"))}
    np.savez(
        tmp_path / "d.npz",
        edge_index=rng.integers(90, size=(2, 300)),
        x=rng.normal(size=(90, 8)),
        y=np.arange(90) % 3,
        **masks,
    )
    arguments = ["train", tmp_path / "d.npz", "--model", "gcn", "--epochs", 10**9, *options]
    status, rest = interrupted([*arguments, "--export", tmp_path / "m.plan"], "epoch/s")
    assert (status, rest.splitlines()[-1]) == (130, "edgewise: interrupted")
    assert [path.name for path in tmp_path.iterdir()] == ["d.npz"]
