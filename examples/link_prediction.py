"""Learns which pairs of nodes are linked, from a graph with no features.

python examples/link_prediction.py edges.csv

A tenth of the links are hidden. The score is the chance that a hidden link outranks a random pair
of nodes with no link, which is the area under the ROC curve.
"""

import argparse

import torch
from torch import Tensor, nn

import edgewise as ew


class Model(nn.Module):
    def __init__(self, nodes: int, width: int = 32) -> None:
        super().__init__()
        self.embedding = nn.Parameter(0.1 * torch.randn(nodes, width))
        self.layer = ew.nn.SAGEConv(width, width, "gcn")

    def forward(self, known: ew.Graph, *asked: ew.Graph) -> list[Tensor]:
        """A score for each edge of each of the `asked` graphs."""
        hidden = self.layer(known, self.embedding)
        return [ew.ops.u_dot_v(pairs, hidden, hidden).flatten() for pairs in asked]


def absent_links(graph: ew.Graph, count: int) -> ew.Graph:
    src, dst = ew.sampling.negative_edges(graph, count)
    return ew.Graph(src, dst, graph.num_nodes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges")
    parser.add_argument("--epochs", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)
    whole = ew.io.read_graph(args.edges, undirected=True).graph
    nodes, (src, dst) = whole.num_nodes, whole.edges()
    # Each link is taken once, so that a hidden link's other direction is hidden too.
    links = torch.stack([src, dst])[:, src < dst].unique(dim=1)  # type: ignore[no-untyped-call]
    hidden, shown = links[:, torch.randperm(links.shape[1])].tensor_split([links.shape[1] // 10], 1)
    known = ew.Graph(torch.cat([shown[0], shown[1]]), torch.cat([shown[1], shown[0]]), nodes)

    model = Model(nodes)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(args.epochs):
        absent = absent_links(known, known.num_edges)
        real, made_up = model(known, known, absent)
        optimiser.zero_grad()
        torch.autograd.backward(nn.functional.softplus(torch.cat([-real, made_up])).mean())
        optimiser.step()

    with torch.no_grad():
        absent = absent_links(whole, 10_000)
        real, made_up = model(known, ew.Graph(hidden[0], hidden[1], nodes), absent)
    outranked = torch.searchsorted(made_up.sort().values, real) / len(made_up)
    print(f"test AUC: {outranked.mean():.3f}")


if __name__ == "__main__":
    main()
