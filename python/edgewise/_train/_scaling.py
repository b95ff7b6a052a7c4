"""How features are scaled for a model, and how its outputs are read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from edgewise import ops
from edgewise._train._rows import Rows, SparseRows, pieces
from edgewise.distributed._communicator import Communicator

# Sparse rows that are usually longer than this are scaled down to it.
_LENGTH = 4.0


@dataclass(frozen=True)
class Scaling:
    """`(x - centre) / divisor`. With no divisor, each row is scaled to sum to 1."""

    centre: Tensor | None = None
    divisor: Tensor | None = None

    def __call__(self, x: Rows) -> Rows:
        if isinstance(x, SparseRows):
            if self.divisor is None:
                sums = ops.copy_e_sum(x.graph, x.values.abs()).clamp(min=1e-12)
                return x.having(ops.e_div_v(x.graph, x.values, sums))
            return x.having(ops.e_div_u(x.graph, x.values, self.divisor[:, None].to(x.values)))
        if self.divisor is None:
            return x / (x.relu() + (-x).relu()).sum(1, keepdim=True).clamp(min=1e-12)
        return (x if self.centre is None else x - self.centre.to(x.device)) / self.divisor.to(
            x.device
        )


def standardiser(x: Tensor, comm: Communicator) -> Scaling:
    """A column that never changes becomes zeros."""

    def total(term: Callable[[Tensor], Tensor]) -> Tensor:
        start = torch.zeros(x.shape[1], dtype=torch.float64)
        return comm.sum(sum((term(piece).sum(0) for _, piece in pieces(x)), start))

    rows = sum(comm.gather(len(x)))
    mean = total(Tensor.double) / rows
    centre = mean.float()
    spread = (total(lambda piece: (piece - mean).square()) / max(rows - 1, 1)).sqrt().float()
    varies = (total(lambda piece: piece != centre) > 0) & (spread > 0)
    return Scaling(centre, spread.where(varies, torch.inf))


def by_largest(x: SparseRows, comm: Communicator) -> Scaling:
    """Each column by its largest value, which keeps the zeros."""
    own = ops.copy_e_max(x.graph.reverse(), x.values.abs())[:, 0]
    largest = torch.stack(comm.gather(own)).amax(0)
    divisor = largest.where(largest > 0, torch.inf)
    squares = ops.e_div_u(x.graph, x.values, divisor[:, None]).double().square().sum()
    total, rows = comm.sum(torch.tensor([squares, x.shape[0]], dtype=torch.float64)).tolist()
    return Scaling(None, divisor * max((total / rows) ** 0.5 / _LENGTH, 1))


@dataclass(frozen=True)
class Target:
    """What a model's outputs stand for: classes, or else one number, standardised."""

    classes: Tensor | None = None  # the label of each output
    logarithmic: bool = False  # whether the number is log(1 + label)
    mean: float = 0.0
    spread: float = 1.0

    @property
    def width(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    def encode(self, labels: Tensor) -> Tensor:
        if self.classes is not None:
            return torch.searchsorted(self.classes, labels.long())
        values = labels.double().log1p() if self.logarithmic else labels.double()
        return ((values - self.mean) / self.spread).float()

    def decode(self, outputs: Tensor) -> Tensor:
        """Logits as they are, or numbers in the labels' units."""
        if self.classes is not None:
            return outputs
        values = outputs * self.spread + self.mean
        # That is exp, for which a plan has no operator.
        return (values.sigmoid() / (-values).sigmoid() - 1).relu() if self.logarithmic else values
