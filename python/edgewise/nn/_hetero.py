"""Modules that hold another module for each type, and work on dicts of tensors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from edgewise._arrays import DST, SRC
from edgewise._schema import Relation
from edgewise.nn import _stacked
from edgewise.nn._attention import GATConv
from edgewise.nn._conv import GraphConv, SAGEConv
from edgewise.nn._layer import choose
from edgewise.typed import TypedGraph, expect_mapping

_JOINS: dict[str, Callable[[Sequence[Tensor]], Tensor]] = {
    "sum": lambda rows: sum(rows[1:], rows[0]),
    "mean": lambda rows: sum(rows[1:], rows[0]) / len(rows),
    "max": lambda rows: torch.stack(list(rows)).max(0).values,
    "min": lambda rows: torch.stack(list(rows)).min(0).values,
    "stack": lambda rows: torch.stack(list(rows), 1),
}


def joined(name: str, how: str, rows: Sequence[Tensor]) -> Tensor:
    """One tensor from those that several relations gave for the same nodes."""
    join = _JOINS[choose(name, how, *_JOINS)]
    if len(shapes := {t.shape for t in rows}) > 1:
        raise ValueError(
            f"the relations' results must have one shape, got {sorted(map(list, shapes))}"
        )
    return join(rows)


def _for_each(relations: Sequence[Relation], given: Any, otherwise: Any) -> list[Any]:
    return [given.get(r[1], given.get(r, otherwise)) if given else otherwise for r in relations]


class HeteroGraphConv(nn.Module):
    """Applies a layer to each relation, and joins the results for each destination type.

    Layers that are all alike, and are `GraphConv`, `SAGEConv` with `"mean"` or `GATConv`, can run
    together as one. That needs `aggregate` to be `"sum"` or `"mean"`. Other layers run one by one.

    Args:
        mods: The layers, by relation or by edge type. Each is called with its relation's graph, and
            a pair of the sources' and the destinations' features. Each that has
            `set_allow_zero_in_degree` is set to accept nodes with no in-edge.
        aggregate: How to join the results for one node type: `"sum"`, `"mean"`, `"max"`, `"min"` or
            `"stack"`. It may also be a function of a list of tensors and the type's name.

    Examples:
        >>> g = ew.TypedGraph({("user", "rates", "film"): ([0, 1, 2], [0, 1, 1])})
        >>> layer = ew.nn.HeteroGraphConv({"rates": ew.nn.SAGEConv(8, 16, "mean")})
        >>> layer(g, {"user": torch.randn(3, 8), "film": torch.randn(2, 8)})["film"].shape
        torch.Size([2, 16])
    """

    _stock: ClassVar[Sequence[type[nn.Module]]] = (GraphConv, SAGEConv, GATConv)

    def __init__(self, mods: Mapping[Any, nn.Module], aggregate: Any = "sum") -> None:
        super().__init__()
        self.mods = nn.ModuleDict({str(key): layer for key, layer in mods.items()})
        self.aggregate = (
            aggregate if callable(aggregate) else choose("aggregate", aggregate, *_JOINS)
        )
        # Most nodes have no edge in some relation.
        for layer in mods.values():
            getattr(layer, "set_allow_zero_in_degree", bool)(True)

    def _layer_for(self, relation: Relation) -> nn.Module:
        layers = self.mods._modules
        layer = layers.get(relation[1]) if str(relation) not in layers else layers[str(relation)]
        if layer is None:
            raise KeyError(f"HeteroGraphConv has no layer for the relation {relation}")
        return layer

    def _typed(self, g: Any) -> TypedGraph:
        if not isinstance(g, TypedGraph):
            raise TypeError(f"the graph must be an edgewise.TypedGraph, got {type(g).__name__}")
        return g

    def forward(
        self,
        g: Any,
        inputs: Any,
        mod_args: Mapping[Any, Sequence[Any]] | None = None,
        mod_kwargs: Mapping[Any, Mapping[str, Any]] | None = None,
    ) -> dict[str, Tensor]:
        """Runs each relation's layer, and joins the results.

        A relation is left out if either of its types has no input. Every other relation needs a
        layer.

        Args:
            g: The `TypedGraph` to pass messages on.
            inputs: A dict of features by node type, each `[nodes, width]`. Or a pair of such dicts,
                for the sources and the destinations. Given one dict, a bipartite graph's
                destinations are taken to be each type's first sources.
            mod_args: Further positional arguments for the layers, by edge type or by relation.
                `None` passes none.
            mod_kwargs: Keyword arguments for the layers, by edge type or by relation. `None` passes
                none.

        Returns:
            A dict of new features by destination type, each `[destinations, ...]`. With `"stack"`,
                each is `[destinations, relations, ...]`. A type is absent if no relation into it
                was run.
        """
        typed = self._typed(g)
        src, dst = inputs if isinstance(inputs, tuple) else (inputs, inputs)
        if not hasattr(src, "items"):  # a ParameterDict is no Mapping
            expect_mapping("inputs", src, "node type")
        src, dst = dict(src.items()), dict(dst.items())
        if typed.is_bipartite and not isinstance(inputs, tuple):
            dst = {name: src[name][:count] for name, count in typed.num_dst.items() if name in src}
        relations = [r for r in typed._schema.relations if r[0] in src and r[2] in dst]
        layers = list(map(self._layer_for, relations))
        args, kwargs = _for_each(relations, mod_args, ()), _for_each(relations, mod_kwargs, {})
        if len(relations) > 1 and self.aggregate in ("sum", "mean") and not any(args):
            used = typed if len(relations) == len(typed._schema.ends) else typed.select(relations)
            rows = _stacked.run(used, layers, self._stock, (src, dst), kwargs, self.aggregate)
            if rows is not None:
                reached = {relation[2] for relation in relations}
                return {name: t for name, t in used.split_nodes(rows).items() if name in reached}
        results: dict[str, list[Tensor]] = {name: [] for name in typed._schema.types[DST]}
        for relation, layer, more, named in zip(relations, layers, args, kwargs, strict=True):
            features = src[relation[2 * SRC]], dst[relation[2 * DST]]
            results[relation[2]].append(layer(g[relation], features, *more, **named))
        return {name: self._joined(rows, name) for name, rows in results.items() if rows}

    def _joined(self, rows: list[Tensor], node_type: str) -> Any:
        if callable(self.aggregate):
            return self.aggregate(rows, node_type)
        return joined("aggregate", self.aggregate, rows)


class HeteroLinear(nn.Module):
    """A `Linear` for each type, from that type's width to a common one.

    Args:
        in_size: The input's width, by type.
        out_size: The output's width, for all types.
        bias: Whether each map adds a learnt bias.

    Examples:
        >>> layer = ew.nn.HeteroLinear({"user": 8, "film": 5}, 16)
        >>> layer({"user": torch.randn(3, 8), "film": torch.randn(2, 5)})["film"].shape
        torch.Size([2, 16])
    """

    def __init__(self, in_size: Mapping[Any, int], out_size: int, bias: bool = True) -> None:
        super().__init__()
        self.linears = nn.ModuleDict(
            {str(key): nn.Linear(width, out_size, bias) for key, width in in_size.items()}
        )

    def forward(self, feat: Mapping[Any, Tensor]) -> dict[Any, Tensor]:
        """Applies each type's map to that type's rows.

        Args:
            feat: The features by type, each `[rows, in_size[type]]`. Types may be left out.

        Returns:
            A dict with the keys of `feat`. Each tensor is `[rows, out_size]`.
        """
        return {key: self.linears[str(key)](rows) for key, rows in feat.items()}


class HeteroEmbedding(nn.Module):
    """An `Embedding` for each type. The tables start from the standard normal distribution.

    Args:
        num_embeddings: The number of rows in the table, by type.
        embedding_dim: The width of a row, for all types.

    Examples:
        >>> layer = ew.nn.HeteroEmbedding({"user": 100, "film": 20}, 16)
        >>> layer({"film": torch.tensor([3, 7])})["film"].shape
        torch.Size([2, 16])
    """

    def __init__(self, num_embeddings: Mapping[Any, int], embedding_dim: int) -> None:
        super().__init__()
        self._keys = list(num_embeddings)
        self.embeds = nn.ModuleDict(
            {str(key): nn.Embedding(rows, embedding_dim) for key, rows in num_embeddings.items()}
        )

    @property
    def weight(self) -> dict[Any, Any]:
        """The tables by type, each `[num_embeddings[type], embedding_dim]`."""
        return {key: self.embeds[str(key)].weight for key in self._keys}

    def reset_parameters(self) -> None:
        """Draws the tables afresh (Xavier uniform). The constructor does not call this."""
        for table in self.weight.values():
            nn.init.xavier_uniform_(table)

    def forward(self, input_ids: Mapping[Any, Tensor]) -> dict[Any, Tensor]:
        """Looks up each type's ids in that type's table.

        Args:
            input_ids: The ids by type, each an integer tensor of any shape, `[...]`. Types may be
                left out.

        Returns:
            A dict with the keys of `input_ids`. Each tensor is `[..., embedding_dim]`.
        """
        return {key: self.embeds[str(key)](ids) for key, ids in input_ids.items()}
