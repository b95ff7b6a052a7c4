"""Data sets, and the means to write one."""

from edgewise.compat.dgl.data import dgl_dataset, graph_serialize, tu, utils
from edgewise.compat.dgl.data._builtin import DGLBuiltinDataset
from edgewise.compat.dgl.data.adapter import (
    AsGraphPredDataset,
    AsLinkPredDataset,
    AsNodePredDataset,
)
from edgewise.compat.dgl.data.citation_graph import (
    CitationGraphDataset,
    CiteseerGraphDataset,
    CoraGraphDataset,
    PubmedGraphDataset,
    load_data,
    register_data_args,
)
from edgewise.compat.dgl.data.csv_dataset import CSVDataset
from edgewise.compat.dgl.data.dgl_dataset import DGLDataset
from edgewise.compat.dgl.data.rdf import AIFBDataset, AMDataset, BGSDataset, MUTAGDataset
from edgewise.compat.dgl.data.tu import GINDataset, LegacyTUDataset, TUDataset
from edgewise.compat.dgl.data.utils import *  # noqa: F403

__all__ = [
    "AIFBDataset",
    "AMDataset",
    "AsGraphPredDataset",
    "AsLinkPredDataset",
    "AsNodePredDataset",
    "BGSDataset",
    "CSVDataset",
    "CitationGraphDataset",
    "CiteseerGraphDataset",
    "CoraGraphDataset",
    "DGLBuiltinDataset",
    "DGLDataset",
    "GINDataset",
    "LegacyTUDataset",
    "MUTAGDataset",
    "PubmedGraphDataset",
    "TUDataset",
    "dgl_dataset",
    "graph_serialize",
    "load_data",
    "register_data_args",
    "tu",
    "utils",
]
__all__ += utils.__all__

# Where DGL has these.
gindt = tu
dgl_dataset.DGLBuiltinDataset = DGLBuiltinDataset  # type: ignore[attr-defined]
