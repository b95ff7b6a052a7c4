"""Writes the tables and the chart of docs/performance.md from race.py's --json files.

The peers need different environments. A ratio is always from within one run, and where several runs
have a row, the lowest counts. Needs matplotlib.
"""

import argparse
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple, TypeAlias

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
GRAPHS = ("molecules", "citation", "social", "tolokers", "slashdot")
FLOOR = 1.2  # for a single graph
WORKS = {
    "spmm-sum": ("SpMM sum", 2.5),
    "spmm-max": ("SpMM max", 2.5),
    "spmm-weighted": ("SpMM, weighted", 6),
    "sddmm-dot": ("SDDMM dot", 2),
    "softmax": ("edge softmax", 4),
    "softmax-backward": ("edge softmax, with backward", 4),
    "gat": ("GAT attention", 8),
    "gatv2": ("GATv2 attention", 6),
    "dot-attention": ("dot-product attention", 6),
    "first-spmm": ("edge list to first SpMM", 1.3),
    "scatter-sum": ("scatter sum", 1.5),
    "scatter-max": ("scatter max", 1.5),
    "training-step": ("GAT training step", 3),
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


def shown(ratio: float, least: float) -> str:
    return f"**{ratio:.2f}**" if ratio < least else f"{ratio:.1f}"


def cell(ratio: Ratio | None, least: float) -> str:
    if ratio is None:
        return ""
    text = shown(ratio.reused, least)
    return text if ratio.fresh > 0.9 * ratio.reused else f"{text} ({ratio.fresh:.1f})"


def mean_of(ratios: Ratios, work: str) -> Ratio:
    found = [ratios[graph, work, ""] for graph in GRAPHS if (graph, work, "") in ratios]
    return Ratio(*map(geometric_mean, zip(*found, strict=True)))


def headline(ratios: Ratios) -> str:
    rows = (
        [
            title,
            *(cell(ratios.get((graph, work, "")), FLOOR) for graph in GRAPHS),
            cell(mean_of(ratios, work), target),
            f"{target:g}",
            cell(ratios.get(("products", work, "")), target),
        ]
        for work, (title, target) in WORKS.items()
    )
    return table(["Work", *GRAPHS, "Mean", "Goal", "products"], rows)


def variants(ratios: Ratios) -> str:
    names = dict.fromkeys((graph, variant) for graph, _, variant in ratios if variant)
    works = [work for work in WORKS if any((g, work, variant) in ratios for g, variant in names)]

    def row(graph: str, variant: str) -> Iterator[str]:
        yield variant
        for work in works:
            ratio = ratios.get((graph, work, variant))
            yield shown(ratio.reused, 1) if ratio else ""

    return table(["", *(WORKS[work][0] for work in works)], (row(*name) for name in names))


def probes(runs: list[Any]) -> str:
    readings = {name: value for run in runs for name, value in run["probes"].items()}
    return table(["Measure", ""], ([name, f"{value:.2f}"] for name, value in readings.items()))


def setting(runs: list[Any]) -> str:
    machines = {f"{run['processor']}, `{run['backend']}`, {run['threads']} threads" for run in runs}
    peers = {", ".join(map(" ".join, run["versions"].items())) for run in runs}
    lines = [f"{'; '.join(sorted(machines))}. The environments:", ""]
    return "\n".join(lines + [f"- {versions}" for versions in sorted(peers)])


def draw(ratios: Ratios, path: Path) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "edgewise"}
    figure, axes = plt.subplots(figsize=(7.5, 4.5), layout="constrained")
    titles, targets = zip(*WORKS.values(), strict=True)
    means = [mean_of(ratios, work) for work in WORKS]
    axes.barh(titles, [mean.reused for mean in means], color="#9cc3e6", label="graph reused")
    axes.barh(titles, [mean.fresh for mean in means], 0.35, color="#1f5f99", label="first call")
    axes.scatter(targets, titles, 220, "#c0392b", marker="|", label="goal", zorder=3)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("times as fast as the fastest peer, mean of five graphs")
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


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
    draw(ratios, DOCS / "performance.svg")


if __name__ == "__main__":
    main()
