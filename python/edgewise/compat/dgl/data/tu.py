"""Collections of small labelled graphs: TUDataset's (Morris et al., 2020), and GIN's copies."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise._arrays import EDGE, SRC
from edgewise.compat.dgl._batch import unbatch
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl._ids import by_first_use
from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.convert import graph
from edgewise.compat.dgl.data._builtin import DGLBuiltinDataset
from edgewise.compat.dgl.subgraph import node_subgraph


def _split(whole: DGLGraph, owners: Tensor, count: int) -> list[DGLGraph]:
    """`owners` has each node's graph, in which its edges lie."""
    sizes = owners.bincount(minlength=count)
    return unbatch(whole, sizes, owners[whole.edges()[0]].bincount(minlength=count))


class _Collection(DGLBuiltinDataset):
    graph_lists: list[DGLGraph]
    graph_labels: Tensor

    def __len__(self) -> int:
        return len(self.graph_lists)

    def __getitem__(self, idx: Any) -> tuple[Any, Tensor]:
        return self._transformed(self.graph_lists[idx]), self.graph_labels[idx]


class TUDataset(_Collection):
    """Labels count from 0. Every label and attribute file becomes a feature, with a column each."""

    _url = "https://www.chrsmrrs.com/graphkerneldatasets/{}.zip"

    def __init__(
        self,
        name: str,
        raw_dir: str | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Any = None,
    ) -> None:
        super().__init__(
            name, self._url.format(name), raw_dir, (), force_reload, verbose, transform
        )

    def _table(self, part: str, dtype: Any, *, needed: bool = False) -> Any:
        path = Path(self.raw_path, self.name, f"{self.name}_{part}.txt")
        if not needed and not path.exists():
            return None
        with path.open(encoding="utf-8-sig") as file:
            try:
                rows = np.loadtxt(
                    filter(str.strip, file), dtype, comments=None, delimiter=",", ndmin=2
                )
            except ValueError as error:
                raise DGLError(f"{path} must hold numbers between commas: {error}") from None
        if not len(rows):
            raise DGLError(f"{path} is empty")
        return torch.from_numpy(rows)

    def _add_features(self, whole: DGLGraph) -> None:
        # DGL stores the edges' attributes as "node_labels", and programs read them there.
        for part, target, name in (
            ("node_labels", SRC, "node_labels"),
            ("node_attributes", SRC, "node_attr"),
            ("edge_labels", EDGE, "edge_labels"),
            ("edge_attributes", EDGE, "node_labels"),
        ):
            if (
                rows := self._table(part, np.int64 if "labels" in part else np.float64)
            ) is not None:
                whole._frames[target, 0][name] = rows - rows.min() if "labels" in part else rows

    def _classes(self, labels: Tensor) -> Any:
        return torch.unique(labels, return_inverse=True)[1]

    def process(self) -> None:
        owners = self._table("graph_indicator", np.int64, needed=True).flatten() - 1
        whole = graph(tuple((self._table("A", np.int64, needed=True) - 1).T), num_nodes=len(owners))
        self._add_features(whole)
        self.num_labels: int | None = None
        if (labels := self._table("graph_labels", np.int64)) is None:
            self.graph_labels = self._table("graph_attributes", np.float64, needed=True)
        else:
            self.graph_labels = self._classes(labels)
            self.num_labels = int(self.graph_labels.max()) + 1
        order = owners.argsort(stable=True)
        self.graph_lists = _split(
            node_subgraph(whole, order), owners[order], len(self.graph_labels)
        )
        self.max_num_node = max(g.num_nodes() for g in self.graph_lists)

    @property
    def num_classes(self) -> int | None:
        return self.num_labels

    def statistics(self) -> tuple[int, int | None, int]:
        return self.graph_lists[0].ndata["feat"].shape[1], self.num_labels, self.max_num_node


class LegacyTUDataset(TUDataset):
    """With `feat`: the nodes' attributes, or else their labels one-hot, or else ones."""

    def __init__(
        self,
        name: str,
        use_pandas: bool = False,
        hidden_size: int = 10,
        max_allow_node: int | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self.hidden_size, self.max_allow_node = hidden_size, max_allow_node
        super().__init__(name, *args, **kwargs)

    def _add_features(self, whole: DGLGraph) -> None:
        rows, labels = (
            self._table("node_attributes", np.float32),
            self._table("node_labels", np.int64),
        )
        if rows is None and labels is not None:
            rows = torch.nn.functional.one_hot(labels[:, 0] - labels.min()).float()
        whole.ndata["feat"] = (
            torch.ones(whole.num_nodes(), self.hidden_size) if rows is None else rows
        )

    def _classes(self, labels: Tensor) -> Tensor:
        return labels - labels.min()

    def process(self) -> None:
        super().process()
        self.max_num_node = self.max_allow_node or self.max_num_node
        kept = [at for at, g in enumerate(self.graph_lists) if g.num_nodes() <= self.max_num_node]
        self.graph_lists = [self.graph_lists[at] for at in kept]
        self.graph_labels = self.graph_labels[kept].squeeze(1)


class GINDataset(_Collection):
    """Each node has a `label`, or its degree as one, and that one-hot as `attr`."""

    _archive = "https://raw.githubusercontent.com/weihua916/powerful-gnns/master/dataset.zip"

    def __init__(
        self,
        name: str,
        self_loop: bool,
        degree_as_nlabel: bool = False,
        raw_dir: str | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Any = None,
    ) -> None:
        self.self_loop, self.degree_as_nlabel = self_loop, degree_as_nlabel
        super().__init__(name, self._archive, raw_dir, (), force_reload, verbose, transform)

    @property
    def raw_path(self) -> str:
        return str(Path(self.raw_dir, "GINDataset"))

    def _rows(self) -> Iterator[list[str]]:
        """The number of graphs; then for each its nodes and label, and for each of those its label,
        its number of neighbours, and those."""
        path = Path(self.raw_path, "dataset", self.name, f"{self.name}.txt")
        yield from filter(None, map(str.split, path.read_text("utf-8-sig").splitlines()))
        raise DGLError(f"{path} ends before its last graph does")

    def process(self) -> None:
        rows, labels, owners, tags, edges = self._rows(), [], list[int](), [], []
        for at in range(int(next(rows)[0])):
            size, label = map(int, next(rows))
            labels.append(label)
            first = len(owners)
            for node in range(first, first + size):
                tag, degree, *rest = next(rows)
                edges += [(node, first + int(other)) for other in rest[: int(degree)]]
                edges += [(node, node)] * bool(self.self_loop)
                tags.append(int(tag))
            owners += [at] * size
        whole = graph(tuple(torch.tensor(edges).long().view(-1, 2).T), num_nodes=len(owners))
        (classes, self.labels), (kinds, of_node) = (
            by_first_use(torch.tensor(t) - min(t)) for t in (labels, tags)
        )
        whole.ndata["label"] = whole.in_degrees() if self.degree_as_nlabel else of_node
        columns = torch.unique(whole.ndata["label"], return_inverse=True)[1]
        whole.ndata["attr"] = torch.nn.functional.one_hot(columns).float()
        self.graphs = self.graph_lists = _split(whole, torch.tensor(owners), len(labels))
        self.graph_labels, self.N, self.n, self.m = (
            self.labels,
            len(labels),
            len(owners),
            len(edges),
        )
        self.gclasses = self.num_classes = len(classes)
        self.nclasses, self.eclasses, self.dim_nfeats = len(kinds), 0, whole.ndata["attr"].shape[1]
