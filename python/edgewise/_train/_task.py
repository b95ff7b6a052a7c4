"""What there is to learn: checked labels and splits, and how the features are scaled."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from edgewise.distributed._communicator import Communicator, current
from edgewise.distributed._folder import Part
from edgewise.graph import Graph
from edgewise.io import GraphData

# Features with fewer non-zeros than this, and none negative, are taken for word counts.
_SPARSE_SHARE = 0.1
# A part's features may be too many to copy, so they are looked at this many numbers at a time.
_PIECE = 1 << 22
_SPLITS = ("train_mask", "val_mask", "test_mask")


@dataclass(frozen=True)
class Task:
    """With a part for its graph, the rows and lists of nodes are that part's own."""

    comm: Communicator
    graph: Graph | Part
    stored_x: Tensor
    normalise: Callable[[Tensor], Tensor]
    y: Tensor  # classes from 0; only the entries of the three lists below mean anything
    labels: Tensor  # the file's number for each class
    train: Tensor
    val: Tensor
    test: Tensor
    totals: tuple[int, ...]  # the lengths of those three, over all ranks
    sparse: bool

    @functools.cached_property
    def x(self) -> Tensor:
        return self.normalise(self.stored_x.float())


def _pieces(x: Tensor) -> Iterator[tuple[int, Tensor]]:
    step = max(_PIECE // x.shape[1], 1)
    return ((start, x[start : start + step].float()) for start in range(0, len(x), step))


def _checked(data: GraphData | Part) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The features, the labels, and the nodes of each split."""

    def name_of(row: int) -> int | str:
        if isinstance(data, Part):
            return int(data.node_ids[row])
        return data.names[row] if data.names else row

    x, y = data.x, data.y
    if x is None or y is None:
        raise ValueError(f"training needs an array named {'x' if x is None else 'y'}")
    if x.shape[1] == 0:
        raise ValueError("x must have at least one column, got none")
    for start, piece in _pieces(x):
        for row, column in (~piece.isfinite()).nonzero()[:1].tolist():
            node, value = name_of(start + row), piece[row, column].item()
            raise ValueError(f"x[{node}, {column}] must be finite, got {value}")
    splits = []
    for name in _SPLITS:
        mask = getattr(data, name)
        if mask is None:
            raise ValueError(f"training needs an array named {name}")
        nodes = mask.nonzero().flatten()
        labels = y[nodes].double()
        for row in nodes[~((labels >= 0) & (labels % 1 == 0))][:1].tolist():
            raise ValueError(
                f"y[{name_of(row)}] must be a class number, for {name} selects it, "
                f"got {y[row].item()}"
            )
        splits.append(nodes)
    for row in (torch.cat(splits).bincount() > 1).nonzero().flatten()[:1].tolist():
        raise ValueError(
            f"node {name_of(row)} must be in one of train_mask, val_mask and test_mask, but is in "
            "several"
        )
    return x, y, splits


def task_of(data: GraphData | Part) -> Task:
    """Checks the data. Counts are scaled to sum to 1 a node, and other features standardised."""
    comm = current() if isinstance(data, Part) else Communicator(alone=True)
    with comm.together():
        x, y, splits = _checked(data)
    totals = comm.sum(torch.tensor([len(nodes) for nodes in splits])).tolist()
    for name, total in zip(_SPLITS, totals, strict=True):
        if not total:
            raise ValueError(f"{name} must select at least one node, got none")
    used = torch.cat(splits)
    names = torch.tensor(sorted(set().union(*comm.gather(y[used].long().unique().tolist()))))  # type: ignore[no-untyped-call]
    classes = torch.zeros(len(y), dtype=torch.int64)
    classes[used] = torch.searchsorted(names, y[used].long())
    counts = torch.tensor([x.numel(), 0, 0])
    for _, piece in _pieces(x):
        counts[1:] += torch.stack([piece.count_nonzero(), piece.min() < 0])
    numbers, non_zeros, negatives = comm.sum(counts).tolist()
    sparse = non_zeros < _SPARSE_SHARE * numbers and not negatives
    normalise = _to_shares if sparse else _standardiser(x, numbers // x.shape[1], comm)
    graph = data if isinstance(data, Part) else data.graph
    train, val, test = splits
    return Task(comm, graph, x, normalise, classes, names, train, val, test, tuple(totals), sparse)


def _to_shares(counts: Tensor) -> Tensor:
    return counts / counts.sum(1, keepdim=True).clamp(min=1e-12)


def _standardiser(x: Tensor, rows: int, comm: Communicator) -> Callable[[Tensor], Tensor]:
    """A column that never changes becomes zeros."""

    def total(term: Callable[[Tensor], Tensor]) -> Tensor:
        start = torch.zeros(x.shape[1], dtype=torch.float64)
        return comm.sum(sum((term(piece).sum(0) for _, piece in _pieces(x)), start))

    mean = total(Tensor.double) / rows
    centre = mean.float()
    spread = (total(lambda piece: (piece - mean).square()) / max(rows - 1, 1)).sqrt().float()
    varies = (total(lambda piece: piece != centre) > 0) & (spread > 0)
    divisor = spread.where(varies, torch.inf)
    return lambda x: (x - centre.to(x.device)).div_(divisor.to(x.device))
