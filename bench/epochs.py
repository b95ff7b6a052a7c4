"""Races epochs of mini-batches against DGL and pyg-lib. The performance page has the method."""

import argparse
import importlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import edgewise as ew
import graphs
from peers import Forms, dgl, optional, pyg
from timing import race_calls

FANOUTS, BATCH = [15, 10, 5], 1024  # the seeds' layer first
WIDTHS = [(100, 256), (256, 256), (256, 47)]
Calls = dict[str, Callable[[], Any]]
pyg_lib = optional("pyg_lib")


class Task:
    def __init__(self, forms: Forms, batches: int) -> None:
        self.forms, self.seeds = forms, torch.randperm(forms.nodes)[: batches * BATCH]
        self.x = torch.randn(forms.nodes, WIDTHS[0][0])
        self.y = torch.randint(WIDTHS[-1][1], (forms.nodes,))

    def pyg_loader(self) -> Any:
        edges = torch.stack([self.forms.src, self.forms.dst])
        data = pyg.data.Data(x=self.x, y=self.y, edge_index=edges)
        return pyg.loader.NeighborLoader(data, FANOUTS, self.seeds, batch_size=BATCH, shuffle=True)


def training(
    layers: list[Any], batches: Callable[[], Iterable[Any]], apply: Any = None
) -> Callable[[], None]:
    """A batch is its features, its labels, and for each layer what `apply` needs of the graph."""
    optimiser = torch.optim.Adam(torch.nn.ModuleList(layers).parameters())

    def epoch() -> None:
        for x, y, blocks in batches():
            for layer, block in zip(layers, blocks, strict=True):
                x = apply(layer, block, x) if apply else layer(block, x)
                x = x if layer is layers[-1] else x.relu_()
            optimiser.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(x[: len(y)], y))
            optimiser.step()

    return epoch


def with_edgewise(task: Task) -> Callable[[], None]:
    graph = task.forms.fresh()
    loader = ew.sampling.Loader(graph, task.seeds, FANOUTS[::-1], BATCH, features={"x": task.x})
    return training(
        [ew.nn.SAGEConv(*widths, "mean") for widths in WIDTHS],
        lambda: ((b.features["x"], task.y[b.seeds], b.blocks) for b in loader),
    )


def with_dgl(task: Task) -> Callable[[], None]:
    sampler = dgl.dataloading.NeighborSampler(FANOUTS[::-1])
    loader = dgl.dataloading.DataLoader(
        task.forms.dgl_graph.long(), task.seeds, sampler, batch_size=BATCH, shuffle=True
    )
    return training(
        [dgl.nn.SAGEConv(*widths, "mean") for widths in WIDTHS],
        lambda: ((task.x.index_select(0, ids), task.y[seeds], b) for ids, seeds, b in loader),
    )


def with_pyg(task: Task) -> Callable[[], None]:
    """Each layer gets only the nodes and edges that still matter, which is PyG's fastest way."""
    loader = task.pyg_loader()

    def blocks(batch: Any) -> Iterator[tuple[Tensor, int]]:
        for hops in range(len(FANOUTS), 0, -1):
            edges, nodes = sum(batch.num_sampled_edges[:hops]), sum(batch.num_sampled_nodes[:hops])
            yield batch.edge_index[:, :edges], nodes

    return training(
        [pyg.nn.SAGEConv(*widths) for widths in WIDTHS],
        lambda: ((b.x, b.y[: b.batch_size], blocks(b)) for b in loader),
        lambda layer, block, x: layer((x, x[: block[1]]), block[0]),
    )


def graphsage(task: Task) -> Calls:
    makers = [("DGL", dgl and with_dgl), ("PyG", pyg_lib and with_pyg)]
    return {"edgewise": with_edgewise(task)} | {name: make(task) for name, make in makers if make}


def neighbor_loader(task: Task) -> Calls:
    """The same loader, with the stand-in's operator in place of pyg-lib's."""
    if not pyg_lib:
        raise SystemExit("this race needs pyg-lib")
    stand_in = importlib.import_module("edgewise.compat.pyg_lib.sampler")
    loader = task.pyg_loader()

    def theirs() -> int:
        return sum(batch.num_edges + len(batch.x) for batch in loader)

    def ours() -> int:
        with mock.patch.object(torch.ops.pyg, "neighbor_sample", stand_in.neighbor_sample):
            return theirs()

    assert 0.98 < ours() / theirs() < 1.02
    return {"edgewise": ours, "pyg-lib": theirs}


def main() -> None:
    races = {"graphsage": graphsage, "neighbor-loader": neighbor_loader}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="+", choices=races)
    parser.add_argument("--graph", default="products")
    parser.add_argument("--batches", type=int, default=12)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    torch.manual_seed(0)
    task = Task(Forms(graphs.catalogue(args.data)[args.graph]()), args.batches)
    for name in args.races:
        print(f"{name}: {race_calls(races[name](task))}", flush=True)


if __name__ == "__main__":
    main()
