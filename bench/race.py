"""Races edgewise against the peers that are installed. docs/performance.md has the method."""

import argparse
import dataclasses
import json
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

import edgewise as ew
import graphs
import peers
import probes
import timing
import works

MAIN_GRAPHS = ("molecules", "citation", "social", "tolokers", "slashdot", "hubs", "nearest")
BY_WIDTH = ("spmm-sum", "spmm-max", "sddmm-dot", "scatter-sum", "scatter-max")
BY_HEADS = ("spmm-weighted", "softmax", "gat")


class Entry(NamedTuple):
    graph: str
    work: str
    variant: str = ""
    sizes: dict[str, Any] | None = None
    threads: int | None = None


def headline(names: tuple[str, ...]) -> Iterator[Entry]:
    for graph in names:
        for work in works.table():
            if work != "training-step" or graph == "citation":
                yield Entry(graph, work)


def cliffs(graph: str) -> Iterator[Entry]:
    for width in (1, 7, 16, 33, 64, 100, 256, 602):
        yield from (Entry(graph, work, f"width {width}", {"width": width}) for work in BY_WIDTH)
    for heads in (1, 3, 4):
        yield from (Entry(graph, work, f"heads {heads}", {"heads": heads}) for work in BY_HEADS)
    for dtype in ("float64", "float16", "bfloat16"):
        sizes = {"dtype": getattr(torch, dtype)}
        yield from (Entry(graph, work, dtype, sizes) for work in BY_WIDTH + BY_HEADS)
    yield from (Entry(graph, work, "one thread", threads=1) for work in BY_WIDTH + BY_HEADS)


def star() -> Iterator[Entry]:
    sizes = {"width": 16, "heads": 1}
    yield from (Entry("star", work, "star", sizes) for work in (*BY_WIDTH, *BY_HEADS, "first-spmm"))


def processor() -> str:
    """With its family, for a virtual machine's name says little."""
    info, fields = Path("/proc/cpuinfo"), r"cpu family\s*: (\d+)\n.*\nmodel name\s*: (.*)"
    found = re.search(fields, info.read_text()) if info.exists() else None
    return f"{found[2]} (family {found[1]})" if found else platform.machine()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["main", "probes", "cliffs", "star", "products"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts[:2])
    parser.add_argument("--graphs", nargs="+", help="instead of each part's own")
    parser.add_argument("--only", default="", metavar="REGEX", help="on 'graph work variant'")
    parser.add_argument("--device", default="cpu", help="such as cuda; the probes are for the CPU")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("../shared/data"),
        help="the folder with tolokers.npz and soc-Slashdot0902.txt.gz",
    )
    parser.add_argument("--json", type=Path, help="where to keep the results, for report.py")
    return parser.parse_args()


class Session:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.loaded: tuple[str, peers.Forms] | None = None
        self.on_gpu = torch.device(args.device).type == "cuda"
        with torch.device(args.device):
            bandwidth = timing.copy_bandwidth()
        self.record: dict[str, Any] = {
            "processor": torch.cuda.get_device_name() if self.on_gpu else processor(),
            "backend": args.device if self.on_gpu else ew._C.set_backend("cpu"),
            "threads": args.threads,
            "versions": peers.versions(),
            "bandwidth": bandwidth,
        }
        print(self.record)
        self.record |= {"races": [], "probes": {}}

    def forms(self, name: str) -> peers.Forms:
        if self.loaded is None or self.loaded[0] != name:
            self.loaded = None
            self.loaded = (
                name,
                peers.Forms(graphs.catalogue(self.args.data)[name](), self.args.device),
            )
        return self.loaded[1]

    def save(self) -> None:
        if self.args.json:
            self.args.json.write_text(json.dumps(self.record, indent=1))

    def run(self, entry: Entry) -> None:
        label = f"{entry.graph:10}{entry.work:17}{entry.variant:11}"
        if not re.search(self.args.only, " ".join(label.split())):
            return
        try:
            forms = self.forms(entry.graph)
        except FileNotFoundError as error:
            print(f"{label}skipped: no {error.filename}")
            return
        torch.manual_seed(0)
        torch.set_num_threads(entry.threads or self.args.threads)
        with torch.device(self.args.device):
            work = works.table(**entry.sizes or {})[entry.work](forms)
        result = timing.race(work, forms)
        torch.set_num_threads(self.args.threads)
        share = result.moved / result.reused / self.record["bandwidth"]
        line = f"{label}{result.fresh * 1e3:9.3f} ms fresh {result.reused * 1e3:9.3f} reused"
        line += f" {share:5.0%} of copy"
        if result.peer_seconds:
            for ours in (result.fresh, result.reused):
                line += f" {result.peer_seconds / ours:6.2f}x"
            line += f" {result.peer} ({result.peer_seconds * 1e3:.3f})"
        if self.on_gpu and result.peer:
            peaks = [
                timing.gpu_peak(c) >> 20
                for c in (lambda: work.ours(forms.reused), work.peers[result.peer])
            ]
            line += f", peak {peaks[0]} MiB against {peaks[1]}"
        print(line, flush=True)
        self.record["races"].append(
            {"graph": entry.graph, "work": entry.work, "variant": entry.variant}
            | dataclasses.asdict(result)
        )
        self.save()

    def probe(self, readings: Iterator[tuple[str, float]]) -> None:
        for name, value in readings:
            print(f"{name:70}{value:9.2f}", flush=True)
            self.record["probes"][name] = value
        self.save()


def main() -> None:
    args = parse()
    torch.set_num_threads(args.threads)
    session = Session(args)
    entries = {
        "main": headline(args.graphs or MAIN_GRAPHS),
        "cliffs": (entry for graph in args.graphs or ["slashdot"] for entry in cliffs(graph)),
        "star": star(),
        "products": headline(("products",)),
    }
    for part in args.parts:
        for entry in entries.get(part, ()):
            session.run(entry)
        if part == "probes":
            session.probe(probes.call_overhead())
            for name in () if args.graphs else ("molecules", "tolokers", "hubs"):
                session.probe(probes.reading_limit(name, session.forms(name)))
            for name in args.graphs or ["citation"]:
                session.probe(probes.attention_costs(name, session.forms(name)))
                session.probe(probes.reordering_and_bfloat16(name, session.forms(name)))


if __name__ == "__main__":
    main()
