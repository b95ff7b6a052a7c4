"""Reading graphs from files, and writing results. docs/files.md has the rules."""

from edgewise.io._data import Feature, GraphData
from edgewise.io._describe import describe
from edgewise.io._predictions import write_predictions
from edgewise.io._read import read_graph

__all__ = ["Feature", "GraphData", "describe", "read_graph", "write_predictions"]
