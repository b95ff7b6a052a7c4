"""Measurements of edgewise against a yardstick rather than a peer."""

import ctypes
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

import edgewise as ew
import works
from peers import Forms
from timing import medians, seconds
from works import Call


def _in_turns(**calls: Call) -> dict[str, float]:
    def given(call: Call) -> Call:
        return call

    contenders: dict[str, Callable[[], Call]] = {
        name: partial(given, call) for name, call in calls.items()
    }
    return medians(
        contenders, {name: min(seconds(call), seconds(call)) for name, call in calls.items()}
    )


class _Empty(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        return x

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return grads[0]


def call_overhead() -> Iterator[tuple[str, float]]:
    src, dst = torch.randint(5, (2, 10))
    g, x = ew.Graph(src, dst, 5).prepare(), torch.randn(5, 16)
    leaf, seed = x.clone().requires_grad_(), x.clone()
    weights = torch.rand(10, 1)
    empty: Any = _Empty.apply
    times = _in_turns(
        select=lambda: torch.index_select(x, 0, src),
        spmm=lambda: ew.ops.copy_u_sum(g, x),
        general=lambda: ew.ops.gspmm(g, "copy_lhs", "sum", x, None),
        empty=lambda: empty(leaf),
        tracked=lambda: ew.ops.copy_u_sum(g, leaf),
        weighted=lambda: ew.ops.u_mul_e_sum(g, leaf, weights),
        empty_both=lambda: torch.autograd.grad(empty(leaf), leaf, seed),
        both=lambda: torch.autograd.grad(ew.ops.copy_u_sum(g, leaf), leaf, seed),
    )
    yield "ten edges: index_select, µs", times["select"] * 1e6
    yield "ten edges: copy_u_sum over index_select", times["spmm"] / times["select"]
    yield "ten edges: gspmm over index_select", times["general"] / times["select"]
    for name, ours, yardstick in (
        ("copy_u_sum", "tracked", "empty"),
        ("copy_u_sum with backward", "both", "empty_both"),
        ("u_mul_e_sum", "weighted", "empty"),
    ):
        yield (
            f"ten edges: {name}, µs over an empty Function",
            (times[ours] - times[yardstick]) * 1e6,
        )


def _status_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def _peak_bytes(call: Call) -> int:
    """How far the resident set rises during the call. Needs Linux and glibc."""
    ew.empty_cache()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS")
    call()
    return _status_bytes("VmHWM") - before


def attention_costs(name: str, forms: Forms) -> Iterator[tuple[str, float]]:
    work, graph = works.table()["gat"](forms), forms.reused
    call = partial(work.ours, graph)
    call()
    peak, threads = _peak_bytes(call), torch.get_num_threads()
    yield f"{name}: GAT attention's peak, MiB", peak / 2**20
    yield f"{name}: GAT attention's peak, bytes an edge", peak / forms.edges

    def alone() -> None:
        torch.set_num_threads(1)
        call()
        torch.set_num_threads(threads)

    times = _in_turns(alone=alone, together=call)
    yield f"{name}: GAT attention, {threads} threads over one", times["alone"] / times["together"]


def reordering_and_bfloat16(name: str, forms: Forms) -> Iterator[tuple[str, float]]:
    graphs = [forms.fresh() for _ in range(3)]
    cost = min(seconds(partial(graph.prepare, reorder=True)) for graph in graphs)
    yield f"{name}: finding the row order, ms", cost * 1e3
    for work, title in (("spmm-sum", "SpMM sum"), ("gat", "GAT attention")):
        wide, half = (
            works.table(dtype=dtype)[work](forms).ours for dtype in (torch.float32, torch.bfloat16)
        )
        times = _in_turns(wide=partial(wide, forms.reused), half=partial(half, forms.reused))
        yield f"{name}: {title}, ns an edge", times["wide"] / forms.edges * 1e9
        yield f"{name}: {title}, float32 over bfloat16", times["wide"] / times["half"]


def reading_limit(name: str, f: Forms) -> Iterator[tuple[str, float]]:
    """The same degrees, with sources that run through the operand in order."""
    dst, x = f.dst[f.order], torch.randn(f.nodes, 128)
    streaming = ew.Graph(torch.arange(f.edges) % f.nodes, dst, f.nodes).prepare()
    times = _in_turns(
        real=partial(ew.ops.copy_u_sum, f.reused, x),
        streaming=partial(ew.ops.copy_u_sum, streaming, x),
    )
    for kind, time in times.items():
        yield f"{name}: SpMM sum, GB/s gathered, {kind}", f.edges * x[0].nbytes / time / 1e9
