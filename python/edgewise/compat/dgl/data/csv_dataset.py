"""Graphs from a folder of CSV files, which its `meta.yaml` lists."""

import ast
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise.compat.dgl.base import DGLError, dgl_warning
from edgewise.compat.dgl.convert import heterograph
from edgewise.compat.dgl.data.dgl_dataset import DGLDataset
from edgewise.compat.dgl.data.utils import Subset


class DefaultDataParser:
    """A column of numbers, or of lists such as "1.5, 2", becomes a feature."""

    def __call__(self, df: Any) -> dict[str, Any]:
        features = {}
        for name, column in df.items():
            if name.startswith("Unnamed:"):
                dgl_warning("a column that has no name is left out")
                continue
            features[name] = values = column.to_numpy()
            if values.dtype == object:
                try:
                    features[name] = np.array(
                        [ast.literal_eval(str(cell).strip()) for cell in values]
                    )
                except (SyntaxError, ValueError):
                    raise DGLError(
                        f"column {name!r} must hold numbers, or lists of equally many: "
                        "give a parser for any other"
                    ) from None
        return features


def _as_ids(cells: Any) -> Any:
    """Integers if they are all written as such, which then decides their order."""
    text = (
        cells.astype(str).str.strip().str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True).to_numpy(str)
    )
    try:
        numbers = text.astype(np.int64)
    except (OverflowError, ValueError):
        return text
    return numbers if (numbers.astype(str) == text).all() else text


class _Table:
    """One file. `ids` has the columns that its entry names for those fields."""

    def __init__(
        self, path: Path, separator: str, entry: Mapping[str, Any], fields: list[str], parse: Any
    ) -> None:
        import pandas

        self.path = path
        names = {field: entry.get(f"{field}_field", field) for field in [*fields, "graph_id"]}
        options = {"sep": separator, "skipinitialspace": True}
        header = [name.strip() for name in pandas.read_csv(path, nrows=0, **options)]
        texts = {at: str for at, name in enumerate(header) if name in names.values()}
        table = pandas.read_csv(path, header=0, names=header, converters=texts, **options)
        table = table[(table.notna() & (table != "")).any(axis=1)].reset_index(drop=True)
        for field in fields:
            if names[field] not in table:
                raise DGLError(
                    f"{path} has no column {names[field]!r}, only {list(table)}: set "
                    f"{field}_field, or the separator, in meta.yaml"
                )
        self.ids = {
            field: _as_ids(table.pop(name)) for field, name in names.items() if name in table
        }
        owners = self.ids.get("graph_id", np.zeros(len(table), np.int64)).astype(str)
        self.rows = pandas.Series(owners).groupby(owners).indices
        self.features: dict[str, Tensor] = {}
        for name, values in parse(table).items():
            rows = values if isinstance(values, Tensor) else torch.tensor(np.asarray(values))
            if rows.shape[:1] != (len(owners),):
                raise DGLError(
                    f"{name!r} must have the {len(owners)} rows of {path}, got {list(rows.shape)}"
                )
            self.features[name] = rows.float() if rows.dtype is torch.float64 else rows

    def of(self, graph_id: str) -> Any:
        return self.rows.get(graph_id, np.empty(0, np.int64))


def _places(table: _Table, field: str, rows: Any, nodes: Any) -> Any:
    """Where those ids are among the sorted `nodes`."""
    ids = table.ids[field][rows]
    if ids.dtype.kind != nodes.dtype.kind:
        ids, nodes = ids.astype(str), nodes.astype(str)
    for stranger in ids[~np.isin(ids, nodes)][:1]:
        raise DGLError(
            f"{table.path} has the {field} {stranger}, which is no node of its graph and type"
        )
    order = nodes.argsort()
    return order[np.searchsorted(nodes, ids, sorter=order)]


class CSVDataset(DGLDataset):
    """Nodes are numbered in the order of their ids. The files are read afresh each time.

    A parser turns a file's other columns, as a DataFrame, into a dict of features. `ndata_parser`
    and `edata_parser` may be dicts of parsers by type.
    """

    META_YAML_NAME = "meta.yaml"

    def __init__(
        self,
        data_path: str,
        force_reload: bool = False,
        verbose: bool = True,
        ndata_parser: Any = None,
        edata_parser: Any = None,
        gdata_parser: Any = None,
        transform: Any = None,
    ) -> None:
        import yaml

        self._parsers = {
            "node_data": ndata_parser,
            "edge_data": edata_parser,
            "graph_data": gdata_parser,
        }
        path = Path(data_path, self.META_YAML_NAME)
        if not path.is_file():
            raise DGLError(f"there is no file {path}")
        self._meta = yaml.safe_load(path.read_bytes())
        if (
            not isinstance(self._meta, dict)
            or not {"dataset_name", "node_data", "edge_data"} <= self._meta.keys()
        ):
            raise DGLError(f"{path} must have dataset_name, node_data and edge_data")
        if self._meta.get("version", "1.0.0") != "1.0.0":
            raise DGLError(f"{path} must have the version 1.0.0, got {self._meta['version']}")
        super().__init__(
            str(self._meta["dataset_name"]),
            raw_dir=str(data_path),
            verbose=verbose,
            transform=transform,
        )

    def _read(
        self, part: str, entries: Any, key_of: Callable[[Any], Any], *fields: str
    ) -> dict[Any, _Table]:
        tables, parsers = {}, self._parsers[part]
        for entry in filter(None, entries):
            if not isinstance(entry, dict) or "file_name" not in entry or key_of(entry) in tables:
                raise DGLError(
                    f"each entry of {part} needs a file_name and a type of its own, got {entry}"
                )
            parse = (
                parsers
                if callable(parsers)
                else (parsers or {}).get(key_of(entry), DefaultDataParser())
            )
            path, separator = (
                Path(self.raw_dir, entry["file_name"]),
                self._meta.get("separator", ","),
            )
            tables[key_of(entry)] = _Table(path, separator, entry, list(fields), parse)
        return tables

    def _graph(
        self, graph_id: str, nodes: Mapping[str, _Table], edges: Mapping[Any, _Table]
    ) -> Any:
        kept, ids, ends = {}, {}, {}
        for name, table in nodes.items():
            rows = table.of(graph_id)
            ids[name], first, repeats = np.unique(
                table.ids["node_id"][rows], return_index=True, return_counts=True
            )
            for again in ids[name][repeats > 1][:1]:
                raise DGLError(f"{table.path} lists the node {again} twice")
            kept[name] = rows[first]
        for relation, table in edges.items():
            if len(relation) != 3 or not set(relation[::2]) <= ids.keys():
                raise DGLError(
                    f"the etype {list(relation)} must join two of the node types {list(ids)}"
                )
            sides = zip(("src_id", "dst_id"), relation[::2], strict=True)
            ends[relation] = tuple(
                _places(table, field, table.of(graph_id), ids[name]) for field, name in sides
            )
        g = heterograph(ends, {name: len(own) for name, own in ids.items()})
        for name, table in nodes.items():
            g.nodes[name].data.update(
                {key: rows[kept[name]] for key, rows in table.features.items()}
            )
        for relation, table in edges.items():
            g.edges[relation].data.update(
                {key: rows[table.of(graph_id)] for key, rows in table.features.items()}
            )
        return g

    def process(self) -> None:
        meta = self._meta
        nodes = self._read(
            "node_data", meta["node_data"], lambda e: e.get("ntype", "_V"), "node_id"
        )
        edges = self._read(
            "edge_data",
            meta["edge_data"],
            lambda e: tuple(e.get("etype", ("_V", "_E", "_V"))),
            "src_id",
            "dst_id",
        )
        listed = self._read("graph_data", [meta.get("graph_data")], lambda e: None, "graph_id").get(
            None
        )
        graph_ids = listed.ids["graph_id"].astype(str).tolist() if listed else ["0"]
        for table in (*nodes.values(), *edges.values()):
            for stray in sorted(table.rows.keys() - set(graph_ids))[:1]:
                raise DGLError(
                    f"{table.path} has the graph_id {stray}, which graph_data does not list"
                )
        self.graphs = [self._graph(graph_id, nodes, edges) for graph_id in graph_ids]
        self.data = (
            {name: rows.reshape(len(graph_ids), -1) for name, rows in listed.features.items()}
            if listed
            else {}
        )
        if len(self.data) == 1:
            (self.labels,) = self.data.values()

    def __len__(self) -> int:
        return len(self.graphs)

    def __getitem__(self, i: Any) -> Any:
        if isinstance(i, Tensor) and i.dim() == 1:
            return Subset(self, i.cpu())
        g = self.graphs[i] if self._transform is None else self._transform(self.graphs[i])
        if len(self.data) == 1:
            return g, self.labels[i]
        return (g, {name: rows[i] for name, rows in self.data.items()}) if self.data else g
