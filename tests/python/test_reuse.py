"""Outputs reuse the memory of those that are gone, and never of one that can still be read."""

import io
import subprocess
import sys

import pytest
import torch

import edgewise as ew

NODES, WIDTH = 20_000, 32


@pytest.fixture
def summed():
    """A call whose output is large enough, and has been asked for often enough, to be kept."""
    ids = torch.arange(NODES)
    graph = ew.Graph(ids, ids, num_nodes=NODES)

    def call(value):
        return ew.ops.copy_u_sum(graph, torch.full((NODES, WIDTH), float(value)))

    ew.empty_cache()
    for _ in range(3):
        call(0)
    return call


def test_an_output_that_is_gone_gives_its_memory_to_the_next(summed):
    address = summed(1).data_ptr()
    others = [torch.empty(NODES, WIDTH) for _ in range(4)]
    assert address not in [other.data_ptr() for other in others]
    assert summed(2).data_ptr() == address


HOLDS = {
    "itself": (lambda out: out, lambda held: held),
    "a view": (lambda out: out[5:7], lambda held: held),
    "detached": (lambda out: out.detach(), lambda held: held),
    "numpy": (lambda out: out.numpy(), torch.from_numpy),
    "storage": (lambda out: out.untyped_storage(), lambda held: torch.empty(0).set_(held)),
    "dlpack": (torch.utils.dlpack.to_dlpack, torch.utils.dlpack.from_dlpack),
    "autograd": (
        lambda out: torch.ones((), requires_grad=True) * out,
        lambda held: held.grad_fn._saved_other,
    ),
}


@pytest.mark.parametrize("hold", HOLDS)
def test_what_can_still_be_read_is_not_overwritten(summed, hold):
    keep, read = HOLDS[hold]
    held = keep(summed(1))
    for _ in range(3):
        assert (summed(2) == 2).all()
    assert (read(held) == 1).all()


def test_memory_that_another_process_may_read_is_not_reused(summed):
    summed(1).share_memory_()
    assert not summed(2).is_shared()


def test_an_output_can_be_resized_and_saved_as_any_tensor(summed):
    summed(1).untyped_storage().resize_(0)
    out = summed(2)
    assert out.untyped_storage().nbytes() == out.nbytes
    assert not out._is_view()
    file = io.BytesIO()
    torch.save(out, file)
    assert file.tell() < out.nbytes + 4096
    assert (out.resize_(NODES + 1, WIDTH)[:NODES] == 2).all()


@pytest.mark.parametrize(("limit", "most"), [("0", 0), ("6", 2)])
def test_what_is_kept_is_bounded(monkeypatch, limit, most):
    monkeypatch.setenv("EDGEWISE_REUSE_MB", limit)
    program = f"""
import torch, edgewise as ew
from torch.multiprocessing.reductions import StorageWeakRef
ids = torch.arange({NODES})
graph, x = ew.Graph(ids, ids), torch.ones({NODES}, {WIDTH})
outputs = [ew.ops.copy_u_sum(graph, x) for _ in range(8)]
storages = [StorageWeakRef(out.untyped_storage()) for out in outputs]
del outputs
print(sum(not storage.expired() for storage in storages))
ew.empty_cache()
print(sum(not storage.expired() for storage in storages))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == [str(most), "0"]
