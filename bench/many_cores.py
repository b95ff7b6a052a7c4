"""Estimates each call's gain from many cores, on one. The performance page has the method."""

import argparse
import ctypes
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.autograd import grad

import edgewise as ew
import graphs
import works
from edgewise import _C
from edgewise._arrays import DST, SRC
from edgewise.ops import _fused
from edgewise.ops._fused import Step
from peers import Forms

HERE = Path(__file__).parent
WORKS = "spmm-sum spmm-max spmm-weighted sddmm-dot softmax gat first-spmm scatter-sum"


def simulator() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path, includes = f"{folder}/many.so", [f"-I{HERE}/../{d}" for d in ("src", "include")]
        command = ["cc", "-O2", "-shared", "-fPIC", *includes, f"{HERE}/many_cores.c", "-o", path]
        subprocess.run(command, check=True)
        return ctypes.CDLL(path)


def calls_on(forms: Forms) -> Iterator[tuple[str, Callable[[], Any]]]:
    """None of them leaves work to PyTorch, whose threads are not simulated."""
    graph, x = forms.fresh(), torch.randn(forms.nodes, 64)
    for name in WORKS.split():
        yield name, partial(works.table()[name](forms).ours, graph)
    steps = (
        Step(_C.STEP_INPUT, width=64, target=SRC),
        Step(_C.STEP_INPUT, width=64, target=DST),
        Step(_C.STEP_ADD, (0, 1)),
        Step(_C.STEP_TANH, (2,)),
        Step(_C.STEP_OUTPUT, (3,), target=DST, reduce=_C.REDUCE_SUM),
    )
    leaves = [x.detach().requires_grad_() for _ in range(2)]
    yield "fused message", lambda: grad(_fused.run(graph, steps, None, leaves), leaves, x)
    operands, lengths = (leaves[0], torch.randn(1, 64, 64).requires_grad_()), torch.tensor([len(x)])
    yield "segment_mm", lambda: grad(ew.ops.segment_mm(*operands, lengths), operands, x)
    yield "layouts and row order", lambda: forms.fresh().prepare(reorder=True)
    seeds, points = torch.randperm(forms.nodes)[:1024], torch.rand(forms.nodes, 3)
    yield "sample", partial(ew.sampling.Sampler(graph, [15, 10, 5]).sample, seeds)
    yield "knn_graph", partial(ew.spatial.knn_graph, points, 16)
    yield "radius_graph", partial(ew.spatial.radius_graph, points, (8 / forms.nodes) ** (1 / 3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", default="citation")
    parser.add_argument("--cores", type=int, default=32)
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    calls, library = calls_on(Forms(graphs.catalogue(args.data)[args.graph]())), simulator()
    _C.use_threads(lambda: int(args.cores), os.fsencode(library._name))
    saved, shared = (ctypes.c_double.in_dll(library, f"seconds_{n}") for n in ("saved", "shared"))
    print(f"| Call | Serial share | Estimated gain on {args.cores} cores |\n|---|---|---|")
    for name, call in calls:
        if not re.search(args.only, name):
            continue
        samples = []
        for _ in range(7):
            saved.value, shared.value, start = 0, 0, time.thread_time()
            call()
            took = time.thread_time() - start
            samples.append((took / (took - saved.value), 1 - shared.value / took))
        gain, serial = sorted(samples[2:])[2]
        print(f"| {name} | {serial:.1%} | {gain:.0f} |", flush=True)


if __name__ == "__main__":
    main()
