"""The generator behind random graphs and samplers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise.compat.dgl.base import _as_dgl_error

_generator = np.random.default_rng()


def seed(val: int) -> None:
    _generator.bit_generator.state = np.random.default_rng(val).bit_generator.state


def _next_seed() -> int:
    """A loader's workers all inherit the generator, so each mixes in a seed of its own."""
    worker = torch.utils.data.get_worker_info()
    return int(_generator.integers(2**62)) ^ (worker.seed % 2**62 if worker else 0)


def choice(a: Any, size: Any, replace: bool = True, prob: Tensor | None = None) -> Tensor:
    """Rows of the tensor `a`, or numbers below it. `prob` has their relative chances."""
    count = len(a) if isinstance(a, Tensor) else int(a)
    chances = None if prob is None else (prob.double() / prob.double().sum()).cpu().numpy()
    with _as_dgl_error:
        picks = np.random.default_rng(_next_seed()).choice(count, size, replace, chances)
    return a[torch.from_numpy(picks)] if isinstance(a, Tensor) else torch.from_numpy(picks)
