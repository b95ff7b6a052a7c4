"""A training step of whole models, with `ew.accelerate` against the fastest form that PyG has."""

import argparse
import copy
import json
import statistics
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

import edgewise as ew
import models
import pyg_library
from timing import seconds

# A peer this much slower than another on a step after its first cannot win, and is not run again.
_HOPELESS = 1.6
_ROUND_SECONDS = 0.25

Step = Callable[[], list[Tensor]]


def make(name: str, device: str = "cpu") -> models.Case:
    torch.manual_seed(0)
    model, inputs = models.MODELS[name]()
    model, inputs = model.to(device), tree_map_only(Tensor, lambda t: t.to(device), inputs)
    if not list(model.parameters()):
        inputs[0].requires_grad_()
    return model, inputs


def step_of(model: nn.Module, inputs: tuple[Any, ...], call: Any = None) -> Step:
    """It gives the output and the gradients."""
    leaves = list(model.parameters()) or [inputs[0]]

    def step() -> list[Tensor]:
        out = (call or model)(*inputs)
        grads = torch.autograd.grad(out.square().mean(), leaves, materialize_grads=True)
        return [out.detach(), torch.cat([grad.flatten() for grad in grads])]

    return step


def peers_of(name: str, model: nn.Module, inputs: tuple[Any, ...]) -> dict[str, Step]:
    compiled = copy.deepcopy(model)
    peers = {
        "eager": step_of(copy.deepcopy(model), inputs),
        "compiled": step_of(compiled, inputs, torch.compile(compiled)),
    }
    if name in models.SPARSE:
        x, edges = inputs
        if name != "sage":  # on a matrix, the others add a loop to a node that has one
            edges = edges[:, edges[0] != edges[1]]
        matrix = pyg_library.utils.to_torch_csr_tensor(edges.flip(0), size=(len(x), len(x)))
        peers["sparse"] = step_of(copy.deepcopy(model), (x, matrix))
    return peers


def agree(ours: list[Tensor], theirs: list[Tensor]) -> bool:
    return all((a - b).norm() <= 1e-3 * b.norm() for a, b in zip(ours, theirs, strict=True))


def race(name: str, rounds: int, device: str) -> dict[str, float]:
    """The median seconds of each form."""
    model, inputs = make(name, device)
    steps = {"edgewise": step_of(ew.accelerate(copy.deepcopy(model)), inputs)}
    ours = steps["edgewise"]()
    times = {"edgewise": [seconds(steps["edgewise"])]}
    for form, step in peers_of(name, model, inputs).items():
        if agree(ours, step()):
            if form == "compiled":
                step()  # a layer that has cached its edges by now is compiled again
            steps[form], times[form] = step, [seconds(step)]
        elif form == "eager":
            raise AssertionError(f"{name}: edgewise and PyG disagree")
        else:
            print(f"  ({name}: PyG's {form} form gives other results, and is left out)")
    best = min(own[0] for form, own in times.items() if form != "edgewise")
    for _ in range(rounds if best > _ROUND_SECONDS / 4 else 4 * rounds):
        for form, own in times.items():
            if form == "edgewise" or own[0] < _HOPELESS * best:
                own.append(seconds(steps[form], max(int(_ROUND_SECONDS / own[-1]), 1)))
    return {form: statistics.median(own) for form, own in times.items()}


def _megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure_alone(name: str, form: str) -> None:
    """In a fresh process: the first step's seconds, and the memory that the first two add."""
    model, inputs = make(name)
    step = step_of(ew.accelerate(model) if form == "edgewise" else model, inputs)
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    before, first = _megabytes("VmRSS"), seconds(step)
    second = seconds(step)
    print(json.dumps([first - second, _megabytes("VmHWM") - before]))


def alone(name: str, form: str, threads: int) -> list[float]:
    command = [sys.executable, __file__, name, "--alone", form, "--threads", str(threads)]
    found: list[float] = json.loads(subprocess.check_output(command))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help="default: all")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--times-only", action="store_true", help="no memory, and no first step")
    parser.add_argument("--device", default="cpu", help="such as cuda, with --times-only")
    parser.add_argument("--alone", help=argparse.SUPPRESS)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    warnings.simplefilter("ignore")
    if args.alone:
        measure_alone(args.names[0], args.alone)
        return
    print("| Model | Eager | Sparse | Compiled | edgewise | Times as fast | Memory | First step |")
    print("|---" * 8 + "|")
    ratios = []
    for name in args.names or models.MODELS:
        times = race(name, args.rounds, args.device)
        torch.compiler.reset()
        ratios.append(min(t for form, t in times.items() if form != "edgewise") / times["edgewise"])
        forms = ("eager", "sparse", "compiled", "edgewise")
        cells = [
            f"{times[form] * 1e3:,.{0 if args.device == 'cpu' else 2}f}" if form in times else ""
            for form in forms
        ]
        cells.append(f"{ratios[-1]:.1f}")
        if not args.times_only:
            ours, theirs = (alone(name, form, args.threads) for form in ("edgewise", "eager"))
            cells += [f"{ours[1] / theirs[1]:.2f}", f"{ours[0]:+.2f} s"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"\ngeometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
