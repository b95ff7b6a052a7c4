"""What there is to learn: checked features, labels and splits."""

from dataclasses import dataclass

import torch
from torch import Tensor

from edgewise._train._rows import Rows, SparseRows, pieces
from edgewise._train._scaling import Target
from edgewise.distributed._communicator import Communicator, current
from edgewise.distributed._folder import Part
from edgewise.graph import Graph
from edgewise.io import GraphData
from edgewise.io._data import MASKS, labelled

KINDS = CLASSIFICATION, REGRESSION = "classification", "regression"
# Features with fewer non-zeros than this are kept sparse, if they were so or none is negative.
_SPARSE_SHARE = 0.1
# Whole numbers are classes up to this many, and beyond that if most classes have several nodes.
_FEW_CLASSES, _SEVERAL = 20, 5
_SKEWED = 2.0


@dataclass(frozen=True)
class Task:
    """With a part for its graph, the rows and lists of nodes are that part's own."""

    comm: Communicator
    graph: Graph | Part
    weights: Tensor | None  # of the edges
    x: Rows  # not yet scaled
    y: Tensor  # as the target encodes them; only those of the three lists below mean anything
    target: Target
    train: Tensor
    val: Tensor
    test: Tensor
    totals: tuple[int, ...]  # the lengths of those three, over all ranks

    @property
    def kind(self) -> str:
        return REGRESSION if self.target.classes is None else CLASSIFICATION


def _name(data: GraphData | Part, row: int) -> int | str:
    if isinstance(data, Part):
        return int(data.node_ids[row])
    return data.names[row] if data.names else row


def checked_features(data: GraphData | Part) -> Tensor:
    x = data.x
    if x is None:
        raise ValueError("training needs an array named x")
    if x.shape[1] == 0:
        raise ValueError("x must have at least one column, got none")
    if x.is_sparse:
        bad = x.indices().T[~x.values().isfinite()][:1].tolist()
    else:
        found = ((at, (~piece.isfinite()).nonzero()[:1].tolist()) for at, piece in pieces(x))
        bad = [(at + row, column) for at, places in found for row, column in places]
    for row, column in bad:
        raise ValueError(f"x[{_name(data, row)}, {column}] must be finite, got {x[row, column]}")
    return x


def _splits(data: GraphData | Part) -> tuple[Tensor, list[Tensor]]:
    """The labels, and the nodes of each split. Among names of classes, -1 marks a gap."""
    if data.y is None:
        raise ValueError("training needs an array named y")
    for name in MASKS:
        if getattr(data, name) is None:
            raise ValueError(f"training needs an array named {name}")
    splits = [getattr(data, name).nonzero().flatten() for name in MASKS]
    for row in (torch.cat(splits).bincount() > 1).nonzero().flatten()[:1].tolist():
        raise ValueError(
            f"node {_name(data, row)} must be in one of train_mask, val_mask and test_mask, but is "
            "in several"
        )
    return data.y, splits


def _kind_of(labels: Tensor) -> str:
    """A count has many values, of which the large ones are rare. Codes of classes recur."""
    known = labels[torch.from_numpy(labelled(labels.numpy()))]
    sizes = known.unique(return_counts=True)[1]  # type: ignore[no-untyped-call]
    if ((known % 1 != 0) | (known < 0)).any():
        return REGRESSION
    if len(sizes) <= _FEW_CLASSES:
        return CLASSIFICATION
    gapless = known.max() - known.min() < len(sizes)
    recur = sizes.median() >= _SEVERAL and sizes[[0, -1]].min() > 1
    return CLASSIFICATION if recur and (gapless or sizes.min() >= _SEVERAL) else REGRESSION


def _numeric_target(labels: Tensor) -> Target:
    """From the training labels. A long tail, as counts and prices have, is fitted by its log."""
    skew = ((labels - labels.mean()) / labels.std(correction=0)).pow(3).mean()
    logarithmic = bool(labels.min() >= 0 and skew > _SKEWED)
    values = labels.log1p() if logarithmic else labels
    return Target(None, logarithmic, float(values.mean()), float(values.std(correction=0)) or 1.0)


def _as_rows(x: Tensor, comm: Communicator) -> Rows:
    counts = torch.tensor([x.numel(), len(x.values()) if x.is_sparse else 0, 0])
    for _, piece in () if x.is_sparse else pieces(x):
        counts[1:] += torch.stack([piece.count_nonzero(), piece.min() < 0])
    numbers, non_zeros, negatives = comm.sum(counts).tolist()
    if non_zeros < _SPARSE_SHARE * numbers and not negatives:
        return SparseRows.of(x)
    return x.to_dense()


def _weights(data: GraphData | Part, comm: Communicator) -> Tensor | None:
    """None if they are all alike, and so say nothing."""
    stored = data._arrays.get("edge_weight") if isinstance(data, Part) else data.edge_weight
    if stored is None:
        return None
    weights = torch.as_tensor(stored)
    for edge in (~weights.isfinite()).nonzero().flatten()[:1].tolist():
        raise ValueError(f"edge_weight[{edge}] must be finite, got {weights[edge]}")
    ends = comm.gather([float(end) for end in weights.aminmax()] if len(weights) else [])
    return weights if len(set[float]().union(*ends)) > 1 else None


def task_of(data: GraphData | Part, kind: str | None = None, *, weighted: bool = True) -> Task:
    """Checks the data. With no `kind`, the labels decide it."""
    comm = current() if isinstance(data, Part) else Communicator(alone=True)
    with comm.together():
        x, (y, splits) = checked_features(data), _splits(data)
    totals = comm.sum(torch.tensor([len(nodes) for nodes in splits])).tolist()
    for name, total in zip(MASKS, totals, strict=True):
        if not total:
            raise ValueError(f"{name} must select at least one node, got none")
    used = torch.cat(splits)
    everyones = torch.cat(comm.gather(y[used].double()))
    named = isinstance(data, GraphData) and data.classes is not None
    if named and kind == REGRESSION:
        raise ValueError("--task regression needs labels that are numbers, and these are words")
    kind = kind or (CLASSIFICATION if named else _kind_of(everyones))
    with comm.together():
        for name, nodes in zip(MASKS, splits, strict=True):
            labels = y[nodes].double()
            good = labels.isfinite() if kind == REGRESSION else (labels >= 0) & (labels % 1 == 0)
            for row in nodes[~good][:1].tolist():
                must = "a finite number" if kind == REGRESSION else "a class number"
                raise ValueError(
                    f"y[{_name(data, row)}] must be {must}, for {name} selects it, "
                    f"got {y[row].item()}"
                )
    if kind == REGRESSION:
        target = _numeric_target(torch.cat(comm.gather(y[splits[0]].double())).sort().values)
        if target.logarithmic and everyones.min() < 0:
            target = Target(None, False, float(everyones.mean()), float(everyones.std()))
    else:
        target = Target(everyones.long().unique())  # type: ignore[no-untyped-call]
    known = target.encode(y[used])
    encoded = known.new_zeros(len(y)).index_copy_(0, used, known)
    graph = data if isinstance(data, Part) else data.graph
    weights, (train, val, test) = _weights(data, comm) if weighted else None, splits
    rows = _as_rows(x, comm)
    return Task(comm, graph, weights, rows, encoded, target, train, val, test, tuple(totals))
