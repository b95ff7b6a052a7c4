"""Builds, checks and races edgewise on an NVIDIA card, and writes one report.

It takes under ten minutes and no network. It needs a C compiler, CMake, and a Python with PyTorch.
A step that needs pytest or PyG says so if they are missing.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
SECONDS = 570
# The quickest to compile come first, for those that the time does not reach are left out.
MODELS = "sage gcn own_layer plain_torch gat gine edge_conv crystal gated appnp pna rgcn hgt"


class Step(NamedTuple):
    title: str
    command: list[object]
    seconds: float


class Outcome(NamedTuple):
    title: str
    result: str
    seconds: float
    printed: str


def run(step: Step, deadline: float) -> Outcome:
    start = time.monotonic()
    with subprocess.Popen(
        list(map(str, step.command)),
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            printed = process.communicate(timeout=min(step.seconds, deadline - start))[0]
            result = "failed" if process.returncode else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            printed, result = process.communicate()[0], "ran out of time"
    print(f"{step.title}: {result}", flush=True)
    return Outcome(step.title, result, time.monotonic() - start, printed)


def building(build: Path, site: Path, rehearsal: bool) -> list[Step]:
    options = ["-DSKBUILD=2", f"-DPython_EXECUTABLE={sys.executable}", "-DEDGEWISE_TESTS=ON"]
    targets = ["_C", "edgewise", "test_device", "test_device_plans", "test_spatial"]
    targets += ["fake_cuda"] * rehearsal
    jobs = os.cpu_count() or 1
    return [
        Step(
            "Configure",
            ["cmake", "-S", ROOT, "-B", build, *options, "-DEDGEWISE_ISAS=portable"],
            60,
        ),
        Step("Build", ["cmake", "--build", build, "-j", jobs, "--target", *targets], 240),
        Step("Install", ["cmake", "--install", build, "--prefix", site], 30),
    ]


def checks(build: Path, rehearsal: bool) -> list[Step]:
    """In shards, for compiling the kernels takes most of their time."""
    programs, shards = build / "tests/c", max((os.cpu_count() or 1) - 4, 1)
    sample = [0, 97, "slow"] if rehearsal else None
    tests = "test_devices.py" if rehearsal else "test_cuda.py"
    return [
        *(
            Step(
                f"Conformance {at + 1}",
                [programs / "test_device", "cuda:0", *(sample or [at, shards])],
                150,
            )
            for at in range(1 if rehearsal else shards)
        ),
        Step("Plans", [programs / "test_device_plans", "cuda:0", 300], 150),
        Step("Neighbour search", [programs / "test_spatial", "cuda:0"], 150),
        Step("PyTorch", [sys.executable, "-m", "pytest", "-q", f"tests/python/{tests}"], 150),
    ]


def races(rehearsal: bool) -> list[Step]:
    """In a rehearsal they run on the CPU, for PyTorch cannot use the fake driver."""
    device = ["--device", "cpu" if rehearsal else "cuda"]
    graphs = ["molecules"] if rehearsal else ["molecules", "citation", "hubs"]
    operators = ["bench/race.py", "--parts", "main", "--graphs", *graphs]
    models = ["bench/whole_models.py", "--times-only", *(["gine"] if rehearsal else MODELS.split())]
    return [
        Step("Operators, against cuSPARSE and PyG", [sys.executable, *operators, *device], 100),
        Step("Whole models, against compiled PyG", [sys.executable, *models, *device], SECONDS),
    ]


def report(outcomes: list[Outcome], rehearsal: bool) -> str:
    lines = ["# A rehearsal on the fake driver" if rehearsal else "# edgewise on this card", ""]
    lines += ["| Step | Result | Seconds |", "|---|---|---|"]
    lines += [f"| {o.title} | {o.result} | {o.seconds:.0f} |" for o in outcomes]
    for outcome in outcomes:
        lines += [
            "",
            f"## {outcome.title}",
            "",
            "```text",
            *outcome.printed.splitlines()[-80:],
            "```",
        ]
    return "\n".join([*lines, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=ROOT / "build/card.md")
    parser.add_argument("--rehearse", action="store_true", help="with no card, on the fake driver")
    args, deadline = parser.parse_args(), time.monotonic() + SECONDS
    build, site = ROOT / "build/card", ROOT / "build/card/site"
    skipped = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "python", site, ignore=skipped, dirs_exist_ok=True)
    os.environ.update(PYTHONPATH=str(site), EDGEWISE_BUILD=str(build), PYTHONUNBUFFERED="1")
    outcomes = [run(step, deadline) for step in building(build, site, args.rehearse)]
    if all(outcome.result == "passed" for outcome in outcomes):
        if args.rehearse:
            names = "EDGEWISE_CUDA", "EDGEWISE_NVRTC", "EDGEWISE_CUBLAS"
            os.environ.update(dict.fromkeys(names, str(build / "tests/cuda/libfake_cuda.so")))
        else:
            os.environ.update(EDGEWISE_STRICT="1", **torchs_libraries())
        outcomes.append(
            run(Step("Devices", [sys.executable, "-m", "edgewise", "info"], 60), deadline)
        )
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            outcomes += pool.map(lambda step: run(step, deadline), checks(build, args.rehearse))
        outcomes += [run(step, deadline) for step in races(args.rehearse)]
    args.report.write_text(report(outcomes, args.rehearse))
    print(f"The report is {args.report}")
    sys.exit(any(outcome.result == "failed" for outcome in outcomes))


def torchs_libraries() -> dict[str, str]:
    """So that the C programs find the NVRTC and the cuBLAS that came with PyTorch."""
    folders = [str(path) for root in sys.path for path in Path(root).glob("nvidia/*/lib")]
    return {"LD_LIBRARY_PATH": os.pathsep.join([*folders, os.environ.get("LD_LIBRARY_PATH", "")])}


if __name__ == "__main__":
    main()
