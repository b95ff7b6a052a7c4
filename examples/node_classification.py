"""Classifies the nodes of a graph with GraphSAGE, in mini-batches.

python examples/node_classification.py edges.csv nodes.csv

The node table has a name, features and a label for each node.
"""

import argparse

import torch
from torch import Tensor, nn

import edgewise as ew


class Model(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first = ew.nn.SAGEConv(features, 64, "mean", activation=torch.relu)
        self.second = ew.nn.SAGEConv(64, classes, "mean", feat_drop=0.5)

    def forward(self, blocks: list[ew.Graph], x: Tensor) -> Tensor:
        scores: Tensor = self.second(blocks[1], self.first(blocks[0], x))
        return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges")
    parser.add_argument("nodes")
    parser.add_argument("--epochs", type=int, default=20)
    args = parser.parse_args()
    torch.manual_seed(0)
    data = ew.io.read_graph(args.edges, nodes=args.nodes, undirected=True)
    x, y = data.x, data.y
    if x is None or y is None:
        raise SystemExit(f"{args.nodes} must have features and labels")
    labelled = (y >= 0).nonzero().flatten()
    test, train = labelled[torch.randperm(len(labelled))].tensor_split([len(labelled) // 5])

    model = Model(x.shape[1], int(y.max()) + 1)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    loader = ew.sampling.Loader(data.graph, train, [10, 10], batch_size=256, features={"x": x})
    for _ in range(args.epochs):
        for batch in loader:
            scores = model(batch.blocks, batch.features["x"])
            optimiser.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(scores, y[batch.seeds]))
            optimiser.step()

    with torch.no_grad():
        predicted = model.eval()([data.graph, data.graph], x).argmax(1)
    print(f"test accuracy: {(predicted[test] == y[test]).float().mean():.3f}")


if __name__ == "__main__":
    main()
