"""What a reader returns, and what all of them use to make it."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from edgewise.graph import Graph

Array: TypeAlias = np.ndarray[Any, Any]
MASKS = ("train_mask", "val_mask", "test_mask")


@dataclass(frozen=True)
class GraphData:
    """A graph, and whatever its files hold for the nodes and edges."""

    graph: Graph
    x: Tensor | None = None
    y: Tensor | None = None
    train_mask: Tensor | None = None
    val_mask: Tensor | None = None
    test_mask: Tensor | None = None
    edge_weight: Tensor | None = None
    # What the file calls each node. None where that is its number here.
    names: Sequence[str] | range | None = None
    # What the file calls each value of y, where its labels are words.
    classes: Sequence[str] | None = None
    # How the files were understood, in words.
    notes: Sequence[str] = ()


def extra(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        package = name.partition(".")[0]
        raise ImportError(f"this file needs {package}: pip install 'edgewise[files]'") from None


def matrix_graph(rows: Array, columns: Array, shape: Sequence[int]) -> Graph:
    """An edge from each entry's row to its column."""
    if shape[0] == shape[1]:
        return Graph(rows, columns, shape[0])
    return Graph(rows, columns, num_src=shape[0], num_dst=shape[1])
