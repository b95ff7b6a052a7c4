"""The means to write a data set. DGL's own data sets are not here."""

from edgewise.compat.dgl.data import dgl_dataset, graph_serialize, utils
from edgewise.compat.dgl.data.dgl_dataset import DGLDataset
from edgewise.compat.dgl.data.utils import *  # noqa: F403

__all__ = ["DGLDataset", "dgl_dataset", "graph_serialize", "utils"]
__all__ += utils.__all__
