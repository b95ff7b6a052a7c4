"""Graphs in parts, one for each rank of a torch.distributed job."""

from edgewise.distributed._communicator import init, leave
from edgewise.distributed._folder import Part, open_part
from edgewise.distributed._full import FullGraph
from edgewise.distributed._loader import Loader
from edgewise.distributed._partition import Report, partition

__all__ = ["FullGraph", "Loader", "Part", "Report", "init", "leave", "open_part", "partition"]
