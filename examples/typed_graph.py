"""Classifies the entities of an RDF graph with R-GCN (Schlichtkrull et al., 2018).

python examples/typed_graph.py ../shared/data/aifb --seeds 10

The folder has triples in `*.nt.gz`, and trainingSet.tsv and testSet.tsv, whose first column is an
entity and whose last is its class.
"""

import argparse
import gzip
import statistics
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn

import edgewise as ew


def read_graph(folder: Path) -> tuple[ew.TypedGraph, dict[str, int]]:
    """Each predicate gives two relations, one for each direction."""
    nodes: dict[str, int] = {}
    ends = defaultdict(list)
    for path in sorted(folder.glob("*.nt.gz")):
        for line in filter(str.strip, gzip.decompress(path.read_bytes()).decode().split("\n")):
            subject, predicate, rest = line.split(maxsplit=2)
            pair = [nodes.setdefault(term, len(nodes)) for term in (subject, rest.rstrip(" .\r"))]
            ends["entity", predicate, "entity"].append(pair)
            ends["entity", f"inverse of {predicate}", "entity"].append(pair[::-1])
    edges = {relation: torch.tensor(pairs).T for relation, pairs in ends.items()}
    return ew.TypedGraph({r: (src, dst) for r, (src, dst) in edges.items()}), nodes


def read_labels(path: Path, nodes: dict[str, int], classes: dict[str, int]) -> list[Tensor]:
    rows = [line.split("\t") for line in path.read_text("utf-8").splitlines()[1:]]
    ids = [nodes[f"<{row[0]}>"] for row in rows]
    labels = [classes.setdefault(row[-1], len(classes)) for row in rows]
    return [torch.tensor(ids), torch.tensor(labels)]


class RGCN(nn.Module):
    def __init__(self, graph: ew.TypedGraph, classes: int, hidden: int = 16) -> None:
        super().__init__()
        self.graph, count, relations = graph, graph.num_nodes["entity"], len(graph.relations)
        # Ids stand for one-hot features, so the first layer learns a row for each node.
        self.ids = {"entity": torch.arange(count)}
        self.first = ew.nn.RelGraphConv(count, hidden, relations, activation=torch.relu)
        self.second = ew.nn.RelGraphConv(hidden, classes, relations)
        # A node takes the mean of its messages in each relation.
        degrees = {r: graph[r].in_degrees()[graph[r].edges()[1]] for r in graph.relations}
        self.norm = 1 / graph.join_edges(degrees)

    def forward(self) -> Tensor:
        hidden = self.first(self.graph, self.ids, norm=self.norm)
        scores: Tensor = self.second(self.graph, hidden, norm=self.norm)["entity"]
        return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=50)
    args = parser.parse_args()
    (graph, nodes), classes = read_graph(args.folder), dict[str, int]()
    train, test = (
        read_labels(args.folder / f"{part}Set.tsv", nodes, classes) for part in ("training", "test")
    )
    accuracies = []
    for seed in range(args.seeds):
        torch.manual_seed(seed)
        model = RGCN(graph, len(classes))
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01, fused=True)
        for _ in range(args.epochs):
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model()[train[0]], train[1]))
            optimizer.step()
        accuracies.append((model()[test[0]].argmax(1) == test[1]).float().mean().item())
        print(f"seed {seed}: test accuracy {accuracies[-1]:.3f}")
    print(f"mean: {statistics.mean(accuracies):.3f}")


if __name__ == "__main__":
    main()
