"""Writes the operators' tables in docs/performance.md from race.py's --json files.

The peers need different environments. A ratio is always from within one run, and where several runs
have a row, the lowest counts.
"""

import argparse
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple, TypeAlias

DOCS = Path(__file__).parents[1] / "docs"
GRAPHS = ("molecules", "citation", "social", "tolokers", "slashdot", "hubs", "nearest")
WORKS = {
    "spmm-sum": "SpMM sum",
    "spmm-max": "SpMM max",
    "spmm-weighted": "SpMM, weighted",
    "sddmm-dot": "SDDMM dot",
    "softmax": "edge softmax",
    "softmax-backward": "edge softmax, with backward",
    "gat": "GAT attention",
    "gatv2": "GATv2 attention",
    "dot-attention": "dot-product attention",
    "first-spmm": "edge list to first SpMM",
    "scatter-sum": "scatter sum",
    "scatter-max": "scatter max",
}


class Ratio(NamedTuple):
    reused: float
    fresh: float


Ratios: TypeAlias = dict[tuple[str, str, str], Ratio]  # by graph, work and variant


def lowest_ratios(runs: list[Any]) -> Ratios:
    ratios: Ratios = {}
    for race in (race for run in runs for race in run["races"] if race["peer"]):
        key = race["graph"], race["work"], race["variant"]
        new = Ratio(*(race["peer_seconds"] / race[state] for state in Ratio._fields))
        ratios[key] = Ratio(*map(min, new, ratios.get(key, new)))
    return ratios


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    names = list(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in [names, ["---"] * len(names), *rows])


def cell(ratio: Ratio | None) -> str:
    if ratio is None:
        return ""
    text = f"{ratio.reused:.1f}"
    return text if ratio.fresh > 0.9 * ratio.reused else f"{text} ({ratio.fresh:.1f})"


def mean_of(ratios: Ratios, work: str) -> Ratio:
    found = [ratios[graph, work, ""] for graph in GRAPHS if (graph, work, "") in ratios]
    return Ratio(*map(geometric_mean, zip(*found, strict=True)))


def headline(ratios: Ratios) -> str:
    rows = (
        [
            title,
            *(cell(ratios.get((graph, work, ""))) for graph in GRAPHS),
            cell(mean_of(ratios, work)),
        ]
        for work, title in WORKS.items()
    )
    return table(["Work", *GRAPHS, "Mean"], rows)


def variants(ratios: Ratios) -> str:
    names = dict.fromkeys((graph, variant) for graph, _, variant in ratios if variant)
    works = [work for work in WORKS if any((g, work, variant) in ratios for g, variant in names)]

    def row(graph: str, variant: str) -> Iterator[str]:
        yield variant
        for work in works:
            ratio = ratios.get((graph, work, variant))
            yield f"{ratio.reused:.1f}" if ratio else ""

    return table(["", *(WORKS[work] for work in works)], (row(*name) for name in names))


def probes(runs: list[Any]) -> str:
    readings = {name: value for run in runs for name, value in run["probes"].items()}
    return table(["Measure", ""], ([name, f"{value:.2f}"] for name, value in readings.items()))


def setting(runs: list[Any]) -> str:
    machines = {f"{run['processor']}, `{run['backend']}`, {run['threads']} threads" for run in runs}
    peers = {", ".join(map(" ".join, run["versions"].items())) for run in runs}
    lines = [f"{'; '.join(sorted(machines))}. The environments:", ""]
    return "\n".join(lines + [f"- {versions}" for versions in sorted(peers)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path)
    runs = [json.loads(path.read_text()) for path in parser.parse_args().results]
    ratios, page = lowest_ratios(runs), DOCS / "performance.md"
    parts = {
        "setting": setting(runs),
        "headline": headline(ratios),
        "variants": variants(ratios),
        "probes": probes(runs),
    }
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    page.write_text(marked.sub(lambda m: f"{m[1]}{parts[m[2]]}\n{m[3]}", page.read_text()))


if __name__ == "__main__":
    main()
