"""Threads, forks, workers, environment variables, and a device with no back end."""

import multiprocessing
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest
import torch

import dense
import edgewise as ew


def python(code, **variables):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(
        command,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def test_threads_share_a_fresh_graph():
    ends, x = torch.randint(3000, (2, 50000)), torch.randn(3000, 2, 8)

    def work(g):
        leaf = x.clone().requires_grad_()
        return torch.autograd.grad(ew.ops.dot_attention(g, leaf, leaf, leaf).square().sum(), leaf)[
            0
        ]

    want = work(ew.Graph(*ends))
    with ThreadPoolExecutor(4) as pool:
        assert all(torch.equal(got, want) for got in pool.map(work, [ew.Graph(*ends)] * 12))


def test_kernels_release_the_gil():
    """With switching off, the other thread can run only while the call has let go."""
    g, x = dense.random_graph(2000, 2000, 400_000).prepare(), torch.randn(2000, 64)
    out_of_time, running, overlaps = threading.Event(), [False], []

    def watch():
        while not out_of_time.wait(0.0005):
            overlaps.append(running[0])

    watcher, interval = threading.Thread(target=watch), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        watcher.start()
        running[0] = True
        ew._C.set_backend("reference")  # slow, so that the watcher gets many turns
        ew.ops.copy_u_sum(g, x)
        running[0] = False
    finally:
        ew._C.set_backend("cpu")
        sys.setswitchinterval(interval)
        out_of_time.set()
        watcher.join()
    # PyTorch's own allocation of the output lets go once.
    assert sum(overlaps) > 3


class Samples(torch.utils.data.Dataset):
    def __init__(self, g, x):
        self.g, self.x = g, x

    def __len__(self):
        return 2

    def __getitem__(self, i):
        return self.g.reverse(), ew.ops.copy_u_sum(self.g, self.x)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers(start):
    g, x = dense.random_graph(500, 500, 20000), torch.randn(500, 32)
    want = ew.ops.copy_u_sum(g, x)
    loader = torch.utils.data.DataLoader(
        Samples(g, x), None, num_workers=1, multiprocessing_context=start, timeout=120
    )
    results = list(loader)
    assert len(results) == 2
    for reverse, out in results:
        assert torch.equal(out, want)
        assert torch.equal(reverse.edges()[0], g.edges()[1])


def test_a_forked_child_still_uses_threads(threads):
    threads(2)
    g, x = dense.random_graph(500, 500, 50000), torch.randn(500, 32)
    want = ew.ops.copy_u_sum(g, x).numpy()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int((ew.ops.copy_u_sum(g, x).numpy() != want).any()))
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_openmp_is_shared_except_after_a_fork():
    result = python("""
        import os, torch
        if os.fork() == 0:
            from edgewise._threads import share_with_torch
            print(share_with_torch(), flush=True)
            os._exit(0)
        os.wait()
        from edgewise._threads import share_with_torch
        print(share_with_torch())
    """)
    assert result.stdout.split() == ["False", "True"], result.stderr


def test_choosing_the_instruction_set():
    code = "import sys, edgewise as ew; print(ew._C.set_backend('cpu'), end=' ')\n"
    code += "print('torch._dynamo' in sys.modules)"
    assert python(code, EDGEWISE_ISA="portable").stdout.split() == ["cpu:portable", "False"]
    assert "EDGEWISE_ISA must be one that runs here" in python(code, EDGEWISE_ISA="mmx").stderr


# PyTorch's lazy tensors are a real device that edgewise has no kernels for.
ON_ANOTHER_DEVICE = """
    import torch, torch._lazy.ts_backend, warnings, edgewise as ew
    torch._lazy.ts_backend.init()
    warnings.simplefilter("always")
    g = ew.Graph([0, 1, 1], [1, 0, 1])
    x = torch.tensor([1.0, 2.0]).to("lazy").requires_grad_()
    out = ew.ops.copy_u_sum(g, x) + ew.ops.copy_u_mean(g, x)
    out.sum().backward()
    print(out.device.type, out.cpu().tolist(), x.grad.cpu().tolist())
"""


def test_another_device_falls_back_and_says_so_once():
    pytest.importorskip("torch._lazy.ts_backend")
    result = python(ON_ANOTHER_DEVICE)
    assert result.stdout.strip() == "lazy [4.0, 4.5] [1.5, 3.5]", result.stderr
    assert result.stderr.count("no kernels for lazy tensors") == 1
    assert (
        "RuntimeError: edgewise has no kernels"
        in python(ON_ANOTHER_DEVICE, EDGEWISE_STRICT="1").stderr
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_sending_graphs_holds_no_file_descriptors():
    graphs, descriptors = [ew.batch([ew.Graph([0], [1])]) for _ in range(20)], Path("/proc/self/fd")
    before = len(list(descriptors.iterdir()))
    sent = ForkingPickler.dumps(graphs)
    assert len(list(descriptors.iterdir())) <= before
    assert ForkingPickler.loads(sent)[19].edges()[1].tolist() == [1]


def test_torch_func_grad_may_be_the_first_call():
    result = python("""
        import torch, edgewise as ew
        g = ew.Graph([0, 0], [1, 1])
        print(torch.func.grad(lambda x: ew.ops.copy_u_sum(g, x).sum())(torch.ones(2)).tolist())
    """)
    assert result.stdout == "[2.0, 0.0]\n", result.stderr
