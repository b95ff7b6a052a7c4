"""Real processes that talk over loopback. They are forked from one that has imported PyTorch."""

import contextlib
import multiprocessing
import os
import pickle
import socket
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from edgewise import cli
from edgewise.distributed import leave

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["pytest", "torch._dynamo", "edgewise._train._command"])
PATIENCE = 240


def made_up(nodes=400, edges=4000, features=12):
    """Directed, with loops, repeats, a hub, isolated nodes, and classes that keep together."""
    rng = np.random.default_rng(0)
    y, src = np.arange(nodes) % 4, rng.integers(nodes - 8, size=edges)
    near = y[src] + 4 * rng.integers(nodes // 4 - 2, size=edges)
    dst = np.where(rng.random(edges) < 0.8, near, rng.integers(nodes - 8, size=edges))
    dst[: edges // 40] = 0
    split = rng.integers(4, size=nodes)
    return {
        "edge_index": np.stack([src, dst]),
        "x": (np.eye(4, features)[y] + rng.normal(size=(nodes, features))).astype(np.float32),
        "y": 10 * y,
        **{f"{name}_mask": split == i for i, name in enumerate(("train", "val", "test"))},
    }


def _rank(rank, size, port, folder, function, args):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size))
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), GLOO_SOCKET_IFNAME="lo")
    for descriptor in (1, 2):
        os.dup2(os.open(folder / f"{rank}.{descriptor}", os.O_WRONLY | os.O_CREAT), descriptor)
    torch.set_num_threads(1)
    (folder / f"{rank}.result").write_bytes(pickle.dumps(function(*args)))
    leave()


class Job:
    def __init__(self, size, folder, function, args):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.folder = folder
        self.processes = [
            CONTEXT.Process(target=_rank, args=(rank, size, port, folder, function, args))
            for rank in range(size)
        ]

    def text(self, rank, descriptor):
        path = self.folder / f"{rank}.{descriptor}"
        return path.read_text() if path.exists() else ""

    def errors(self):
        return "\n".join(self.text(rank, 2) for rank in range(len(self.processes)))

    def status(self, rank, patience=PATIENCE):
        self.processes[rank].join(patience)
        return self.processes[rank].exitcode

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.errors()
            assert all(process.is_alive() for process in self.processes), self.errors()
            time.sleep(0.01)

    def results(self):
        """However long the work takes: a rank that waits for another gives up by itself."""
        ranks = range(len(self.processes))
        assert all(self.status(rank, None) == 0 for rank in ranks), self.errors()
        return [pickle.loads((self.folder / f"{rank}.result").read_bytes()) for rank in ranks]


@contextlib.contextmanager
def started(size, function, *args):
    with tempfile.TemporaryDirectory() as folder:
        job = Job(size, Path(folder), function, args)
        try:
            for process in job.processes:
                process.start()
            yield job
        finally:
            for process in job.processes:
                if process.pid:
                    process.kill()
                    process.join()


def launch(size, function, *args):
    """What `function(*args)` returns on each rank."""
    with started(size, function, *args) as job:
        return job.results()


def train(*args):
    """The command, with RANK in an argument replaced by the rank."""
    if status := cli.main(["train", *(str(a).replace("RANK", os.environ["RANK"]) for a in args)]):
        sys.exit(status)
