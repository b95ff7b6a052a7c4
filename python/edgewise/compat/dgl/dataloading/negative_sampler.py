"""Negative edges for `as_edge_prediction_sampler`."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from edgewise.compat.dgl import random
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.sampling.negative import global_uniform_negative_sampling


class _BaseNegativeSampler:
    """Users subclass this, and define `_generate`."""

    def _generate(self, g: DGLGraph, eids: Tensor, canonical_etype: Any) -> tuple[Tensor, Tensor]:
        raise NotImplementedError(f"{type(self).__name__} must define _generate")

    def __call__(self, g: DGLGraph, eids: Any) -> Any:
        if not isinstance(eids, Mapping):
            return self._generate(g, eids, g.to_canonical_etype(None))
        by_relation = {g.to_canonical_etype(etype): ids for etype, ids in eids.items()}
        return {relation: self._generate(g, ids, relation) for relation, ids in by_relation.items()}


class PerSourceUniform(_BaseNegativeSampler):
    """Each edge's source with `k` random destinations, which may happen to be its neighbours."""

    def __init__(self, k: int) -> None:
        self.k = k

    def _generate(self, g: DGLGraph, eids: Tensor, canonical_etype: Any) -> tuple[Tensor, Tensor]:
        src = g.find_edges(eids, canonical_etype)[0].repeat_interleave(self.k)
        return src, random.choice(g.num_nodes(canonical_etype[2]), len(src)).to(src)


Uniform = PerSourceUniform


class GlobalUniform(_BaseNegativeSampler):
    """`k` pairs for each edge, from all those that have no edge."""

    def __init__(self, k: int, exclude_self_loops: bool = True, replace: bool = False) -> None:
        self.k, self.exclude_self_loops, self.replace = k, exclude_self_loops, replace

    def _generate(self, g: DGLGraph, eids: Tensor, canonical_etype: Any) -> tuple[Tensor, Tensor]:
        options = self.exclude_self_loops, self.replace, canonical_etype
        return global_uniform_negative_sampling(g, len(eids) * self.k, *options)
