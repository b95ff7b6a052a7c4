"""Neighbour sampling, and a loader of mini-batches."""

from edgewise.sampling._loader import Loader
from edgewise.sampling._sample import Batch, sample

__all__ = ["Batch", "Loader", "sample"]
