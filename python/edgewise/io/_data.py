"""What a reader returns, and the limits that it checks before it allocates."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from edgewise._arrays import MAX_COUNT
from edgewise.graph import Graph

Array: TypeAlias = np.ndarray[Any, Any]
MASKS = ("train_mask", "val_mask", "test_mask")

# Both layouts, the degrees, and the 64-bit copies that are made on the way.
_BYTES_PER_NODE, _BYTES_PER_EDGE = 48, 48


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


def memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_fits(what: str, size: int) -> None:
    if size > memory():
        raise ValueError(
            f"{what} would take {size / 2**30:,.0f} GiB, "
            f"and this machine has {memory() / 2**30:,.0f} GiB of memory"
        )


def check_counts(where: str, nodes: int, edges: int = 0) -> None:
    for count, things in ((nodes, "nodes"), (edges, "edges")):
        if not 0 <= count <= MAX_COUNT:
            raise ValueError(
                f"{where} claims {count:,} {things}, and a graph has from 0 to {MAX_COUNT:,}"
            )
    size = nodes * _BYTES_PER_NODE + edges * _BYTES_PER_EDGE
    check_fits(f"{where} claims {nodes:,} nodes and {edges:,} edges, which", size)


def matrix_graph(rows: Array, columns: Array, shape: Sequence[int]) -> Graph:
    """An edge from each entry's row to its column."""
    if shape[0] == shape[1]:
        return Graph(rows, columns, shape[0])
    return Graph(rows, columns, num_src=shape[0], num_dst=shape[1])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def quoted(word: str) -> str:
    return repr(word if len(word) <= 60 else word[:57] + "...")


def listed(words: Sequence[str], most: int = 8) -> str:
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more
