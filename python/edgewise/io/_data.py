"""What a reader returns, and what all of them use to make it."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from edgewise.graph import Graph

Array: TypeAlias = np.ndarray[Any, Any]
MASKS = ("train_mask", "val_mask", "test_mask")


@dataclass(frozen=True)
class Feature:
    """A column of a node table, and how it becomes columns of the feature matrix `x`.

    A column of numbers becomes one column of `x`. A column of text becomes one for each of its
    categories (a one-hot encoding). Give the `features` of one result to `read_graph` to encode
    another table in the same way.

    Attributes:
        name: The column's heading, or else its position from 1.
        categories: For text, the values that each get a column of 0 and 1. A cell with any other
            value gets 0 in all of them. For numbers it is `None`.
        fill: For numbers, the value that a missing cell gets. `read_graph` uses the column's mean.

    Examples:
        >>> colour = ew.io.Feature("colour", categories=("blue", "red"))
        >>> colour.names
        ['colour=blue', 'colour=red']
    """

    name: str  # its heading, or else its position from 1
    categories: tuple[str, ...] | None = None  # for text: a column of 0 and 1 for each of these
    fill: float = 0.0  # for numbers: what a missing one gets

    @property
    def names(self) -> list[str]:
        """A name for each column of `x` that this makes.

        For numbers that is just `name`. For text there is a `name=category` for each category.
        """
        return (
            [self.name]
            if self.categories is None
            else [f"{self.name}={c}" for c in self.categories]
        )


@dataclass(frozen=True)
class GraphData:
    """A graph, and whatever its files hold for the nodes and edges.

    `read_graph` returns one. A field is `None` where the files have nothing for it.

    Attributes:
        graph: The graph. Its edges are in the file's order, and repeats and loops are kept.
        x: The nodes' features, `[nodes, features]`, as float32.
        y: The nodes' labels, `[nodes]`, as int64 or float64. Words are numbered in sorted order. A
            missing label is -1, or NaN among fractions and negative numbers.
        train_mask: Which nodes are for training, `[nodes]`, as booleans.
        val_mask: Which nodes are for validation, `[nodes]`, as booleans.
        test_mask: Which nodes are for testing, `[nodes]`, as booleans.
        edge_weight: The edges' weights, `[edges]`, as float32.
        names: What the file calls each node, as strings or a `range`. It is `None` where the file
            calls each node by its id in `graph`.
        classes: What the file calls each value of `y`, where the labels are words.
        notes: How the files were understood, in words.
        features: A `Feature` for each column of a node table that `x` was made from, in order.

    Examples:
        >>> data = ew.io.GraphData(ew.Graph([0, 1], [1, 2]), names=["ann", "bo", "cy"])
        >>> data.graph.num_nodes, data.x
        (3, None)
    """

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
    # The columns of a node table that x was made of.
    features: Sequence[Feature] | None = None


def labelled(y: Array) -> Array:
    """Which nodes have a label. None has NaN; nor, among whole numbers, a lone negative value."""
    known: Array = ~np.isnan(y)
    values = y[known]
    marks = len(np.unique(values[values < 0])) == 1 and (values % 1 == 0).all()
    return known & (y >= 0) if marks else known


def classes_of(words: Sequence[str], is_label: Callable[[str], object]) -> tuple[list[str], Array]:
    """The distinct labels in sorted order, and each word's place among them, or -1."""
    classes = sorted(filter(is_label, set(words)))
    places = {name: at for at, name in enumerate(classes)}
    return classes, np.array([places.get(word, -1) for word in words], np.int64)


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
