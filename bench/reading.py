"""Reading a large edge list and a large node table: time and memory, against pandas."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas

from edgewise import io

READERS = ("edgewise", "pandas")


def write_files(folder: Path, edges: int, nodes: int) -> None:
    rng = np.random.default_rng(0)
    ends = pandas.DataFrame(rng.integers(edges // 10, size=(edges, 2)), columns=["src", "dst"])
    ends.to_csv(folder / "edges.csv", index=False)
    ("user" + ends[: edges // 4].astype(str)).to_csv(folder / "named.csv", index=False)
    for name, values in {
        "nodes": rng.normal(size=(nodes, 128)).round(6),
        "flags": rng.integers(2, size=(nodes, 128)),
    }.items():
        table = pandas.DataFrame(values).add_prefix("f").assign(label=rng.integers(9, size=nodes))
        table.to_csv(folder / f"{name}.csv", index_label="id")
    (folder / "pair.csv").write_text("0,1\n")


def measure(reader: str, path: Path) -> None:
    """In a process of its own, whose peak is then the reader's."""

    def ours(file: Path) -> object:
        if path.stem in ("edges", "named"):
            return io.read_graph(file)
        return io.read_graph(path.with_name("pair.csv"), nodes=file)

    def theirs(file: Path) -> object:
        """Names are of no use to a graph until they have been numbered."""
        table = pandas.read_csv(file)
        return pandas.concat([table.src, table.dst]).factorize() if path.stem == "named" else table

    read = ours if reader == "edgewise" else theirs
    io.read_graph(path.with_name("pair.csv"))  # imports are not counted
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    start = time.perf_counter()
    read(path)
    seconds = time.perf_counter() - start
    peak = next(line for line in Path("/proc/self/status").read_text().split("\n") if "HWM" in line)
    print(json.dumps([seconds, int(peak.split()[1]) * 1024 - before]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        measure(args.measure[0], Path(args.measure[1]))
        return
    print("| File | MB | Seconds | pandas | Peak MB | pandas |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), args.edges, args.nodes)
        for name in ("edges", "named", "nodes", "flags"):
            path = Path(folder, f"{name}.csv")
            command = [sys.executable, __file__, "--measure"]
            rounds = [
                [json.loads(subprocess.check_output([*command, by, path])) for by in READERS]
                for _ in range(5)
            ]
            ours, theirs = np.median(rounds, 0)
            print(
                f"| {name} | {path.stat().st_size / 1e6:.0f} | {ours[0]:.2f} | {theirs[0]:.2f} "
                f"| {ours[1] / 1e6:.0f} | {theirs[1] / 1e6:.0f} |"
            )


if __name__ == "__main__":
    main()
