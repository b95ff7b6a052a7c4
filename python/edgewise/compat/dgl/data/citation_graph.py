"""Cora, Citeseer and Pubmed, from the files of Planetoid (Yang et al., 2016)."""

import functools
import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.convert import graph
from edgewise.compat.dgl.data._builtin import SingleGraph
from edgewise.compat.dgl.data._files import _get_dgl_url
from edgewise.compat.dgl.transforms import reorder_graph, to_bidirected, to_simple

_VALIDATION_NODES = 500
_PICKLED = {
    "numpy": {"ndarray", "dtype", "_reconstruct", "_frombuffer", "scalar"},
    "scipy": {"csr_matrix"},
    "collections": {"defaultdict"},
    "_codecs": {"encode"},
    **{module: {"list", "object"} for module in ("__builtin__", "builtins")},
    **{module: {"_reconstructor"} for module in ("copy_reg", "copyreg")},
}


class _Arrays(pickle.Unpickler):
    """The files come from the network, and must not be able to run code."""

    def find_class(self, module: str, name: str) -> Any:
        if name not in _PICKLED.get(module.partition(".")[0], ()):
            raise DGLError(f"a Planetoid file must hold only arrays and lists, got {module}.{name}")
        return super().find_class(module, name)


class CitationGraphDataset(SingleGraph):
    """One graph, with `feat`, whose rows add up to 1, `label`, and the three masks."""

    def __init__(
        self,
        name: str,
        raw_dir: str | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        reverse_edge: bool = True,
        transform: Any = None,
        reorder: bool = False,
    ) -> None:
        if name.lower() not in ("cora", "citeseer", "pubmed"):
            raise DGLError(f"name must be 'cora', 'citeseer' or 'pubmed', got {name!r}")
        name = name.lower().replace("cora", "cora_v2")
        self.reverse_edge, self._reorder = reverse_edge, reorder
        url = _get_dgl_url(f"dataset/{name}.zip")
        super().__init__(name, url, raw_dir, (), force_reload, verbose, transform)

    num_labels = SingleGraph.num_classes

    def _unpickled(self, part: str) -> Any:
        # Python 2 wrote them, and SciPy has since moved the classes that they name.
        path = Path(self.raw_path, f"ind.{self.name}.{part}")
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore", DeprecationWarning)
            return _Arrays(file, encoding="latin1").load()

    def process(self) -> None:
        index = Path(self.raw_path, f"ind.{self.name}.test.index")
        test = np.loadtxt(index, np.int64, comments=None, ndmin=1)
        count, tables = int(test.max()) + 1, []
        for part in "xy":
            first, last = (self._unpickled(prefix + part) for prefix in ("all", "t"))
            # Citeseer has nodes among its test nodes that neither file lists. They get zeros.
            tables.append(np.zeros((count, first.shape[1]), np.float32))
            for at, rows in ((slice(first.shape[0]), first), (test, last)):
                tables[-1][at] = rows.toarray() if hasattr(rows, "toarray") else rows
        links = np.array([(u, v) for u, listed in self._unpickled("graph").items() for v in listed])
        if self.reverse_edge:
            g = to_bidirected(graph(tuple(links.T), num_nodes=count))
        else:
            g = to_simple(graph(tuple(np.sort(links).T), num_nodes=count), None)
        nodes, trained = torch.arange(count), len(self._unpickled("y"))
        g.ndata["train_mask"] = nodes < trained
        g.ndata["val_mask"] = (nodes >= trained) & (nodes < trained + _VALIDATION_NODES)
        g.ndata["test_mask"] = torch.isin(nodes, torch.from_numpy(test))
        g.ndata["label"] = torch.from_numpy(tables[1].argmax(1))
        sums = tables[0].sum(1, keepdims=True)
        g.ndata["feat"] = torch.from_numpy(tables[0] / np.where(sums == 0, 1, sums))
        self._g = reorder_graph(g, "rcmk", "dst", store_ids=False) if self._reorder else g
        self._num_classes = tables[1].shape[1]
        if self.verbose:
            print(f"{self.name}: {count} nodes, {g.num_edges()} edges, {self._num_classes} classes")


class CoraGraphDataset(CitationGraphDataset):
    __init__ = functools.partialmethod(CitationGraphDataset.__init__, "cora")


class CiteseerGraphDataset(CitationGraphDataset):
    __init__ = functools.partialmethod(CitationGraphDataset.__init__, "citeseer")


class PubmedGraphDataset(CitationGraphDataset):
    __init__ = functools.partialmethod(CitationGraphDataset.__init__, "pubmed")


load_cora, load_citeseer, load_pubmed = CoraGraphDataset, CiteseerGraphDataset, PubmedGraphDataset


def register_data_args(parser: Any) -> None:
    parser.add_argument("--dataset", help="cora, citeseer or pubmed")


def load_data(args: Any) -> CitationGraphDataset:
    return CitationGraphDataset(args.dataset)
