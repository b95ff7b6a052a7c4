"""Sampling neighbours, walks and negative edges, and a loader of mini-batches."""

from edgewise.sampling._loader import Loader
from edgewise.sampling._negative import negative_edges
from edgewise.sampling._sample import Batch, Sampler, sample
from edgewise.sampling._walks import random_walks

__all__ = ["Batch", "Loader", "Sampler", "negative_edges", "random_walks", "sample"]
