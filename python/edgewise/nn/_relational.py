"""Layers with weights for each type, on one `Graph` whose nodes and edges come with their types."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from edgewise import ops
from edgewise._arrays import DST, EDGE, SRC
from edgewise.graph import Graph, expect_graph
from edgewise.nn._layer import Activation, activated, choose, destination_rows
from edgewise.nn._steps import add_bias
from edgewise.ops._dense import matmul
from edgewise.ops._operands import per_row, promoted
from edgewise.ops._typed import are_known, relations_of
from edgewise.typed import TypedGraph


def _flat_features(g: TypedGraph, feat: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """The sources' and the destinations', which in a block are each type's first sources."""
    src = g.join_nodes(feat, "src")
    if not g.is_bipartite:
        return src, src
    return src, g.join_nodes({t: feat[t][:n] for t, n in g.num_dst.items() if t in feat}, "dst")


class TypedLinear(nn.Module):
    """A linear map without bias for each type.

    Row `i` becomes `x[i] @ W[x_type[i]]`. The regularizers are those of Schlichtkrull et al.
    (2018).

    Args:
        in_size: The width of an input row.
        out_size: The width of an output row.
        num_types: The number of types.
        regularizer: How to cut the number of parameters. With `"basis"`, each matrix is a mixture
            of `num_bases` shared matrices. With `"bdd"`, each is block diagonal, with `num_bases`
            blocks. `None` learns each matrix in full.
        num_bases: The number of shared matrices or of blocks. A regularizer needs it. For `"bdd"`,
            it must divide `in_size` and `out_size`.

    Examples:
        >>> layer = ew.nn.TypedLinear(8, 16, num_types=2)
        >>> layer(torch.randn(3, 8), torch.tensor([1, 0, 1])).shape
        torch.Size([3, 16])
    """

    def __init__(
        self,
        in_size: int,
        out_size: int,
        num_types: int,
        regularizer: str | None = None,
        num_bases: int | None = None,
    ) -> None:
        super().__init__()
        self.in_size, self.out_size, self.num_types = in_size, out_size, num_types
        self.regularizer = regularizer and choose("regularizer", regularizer, "basis", "bdd")
        if regularizer and not num_bases:
            raise ValueError(f"the regularizer {regularizer!r} needs num_bases")
        self.num_bases = num_bases or 1
        if regularizer == "bdd":
            if in_size % self.num_bases or out_size % self.num_bases:
                raise ValueError(
                    f"num_bases must divide in_size and out_size, got {num_bases} for {in_size} "
                    f"and {out_size}"
                )
            self.W = nn.Parameter(torch.empty(num_types, in_size * out_size // self.num_bases))
        else:
            matrices = self.num_bases if regularizer else num_types
            self.W = nn.Parameter(torch.empty(matrices, in_size, out_size))
        if regularizer == "basis":
            self.coeff = nn.Parameter(torch.empty(num_types, self.num_bases))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the parameters afresh.

        The matrices are uniform within `1 / sqrt(n)` of 0, where `n` is the input width of a matrix
        or of a block. The coefficients of `"basis"` are Xavier uniform.
        """
        bound = (self.in_size // (self.num_bases if self.regularizer == "bdd" else 1)) ** -0.5
        nn.init.uniform_(self.W, -bound, bound)
        if self.regularizer == "basis":
            nn.init.xavier_uniform_(self.coeff, nn.init.calculate_gain("relu"))

    def get_weight(self) -> Tensor:
        """Gives each type's matrix. With `"basis"`, it mixes them from the shared ones.

        Returns:
            The matrices, `[num_types, in_size, out_size]`. For `"bdd"`, each type's blocks are in
                one row, `[num_types, in_size * out_size / num_bases]`.
        """
        return torch.tensordot(self.coeff, self.W, 1) if self.regularizer == "basis" else self.W

    def _operands(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """As the typed products take them."""
        if self.regularizer != "bdd":
            return x, self.get_weight()
        blocks = (self.num_bases, self.in_size // self.num_bases)
        return x.reshape(len(x), *blocks), self.W.view(self.num_types, *blocks, -1)

    def forward(self, x: Tensor, x_type: Tensor, sorted_by_type: bool = False) -> Tensor:
        """Puts each row through the map of its type.

        Args:
            x: The rows, `[rows, in_size]`.
            x_type: Each row's type, from 0 to `num_types - 1`, `[rows]`.
            sorted_by_type: Ignored, because the types may come in any order.

        Returns:
            The mapped rows, `[rows, out_size]`.
        """
        return ops.gather_mm(*self._operands(x), idx_b=x_type).flatten(1)

    def extra_repr(self) -> str:
        sizes = f"in_size={self.in_size}, out_size={self.out_size}, num_types={self.num_types}"
        if self.regularizer is None:
            return sizes
        return f"{sizes}, regularizer={self.regularizer}, num_bases={self.num_bases}"


class RelGraphConv(nn.Module):
    """R-GCN, in which a message goes through its relation's matrix (Schlichtkrull et al., 2018).

    A destination `v` gets `sum(norm[e] * x[u] @ W[etypes[e]]) + x[v] @ loop_weight + bias`, where
    the sum goes over its in-edges.

    Args:
        in_feat: The width of a node's input features. If the input is ids, the number of ids.
        out_feat: The width of a node's output features.
        num_rels: The number of relations.
        regularizer: How to cut the number of parameters. With `"basis"`, each matrix is a mixture
            of `num_bases` shared matrices. With `"bdd"`, each is block diagonal, with `num_bases`
            blocks. `None` learns each matrix in full.
        num_bases: The regularizer's number of shared matrices or of blocks. `None` takes
            `num_rels`. For `"bdd"`, it must divide `in_feat` and `out_feat`.
        bias: Whether to add a learnt bias to the output.
        activation: A function to apply to the output. `None` applies none.
        self_loop: Whether to add a linear map of the node's own features.
        dropout: The dropout rate of the output, after the activation.
        layer_norm: Whether to apply layer normalisation to the sum of the messages. It comes before
            the self-loop's term and the bias.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.RelGraphConv(8, 16, num_rels=2)
        >>> layer(g, torch.randn(3, 8), torch.tensor([0, 1, 1, 0])).shape
        torch.Size([3, 16])
    """

    def __init__(
        self,
        in_feat: int,
        out_feat: int,
        num_rels: int,
        regularizer: str | None = None,
        num_bases: int | None = None,
        bias: bool = True,
        activation: Activation = None,
        self_loop: bool = True,
        dropout: float = 0.0,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        bases = num_rels if regularizer and num_bases is None else num_bases
        self.linear_r = TypedLinear(in_feat, out_feat, num_rels, regularizer, bases)
        self.bias, self.self_loop, self.layer_norm = bias, self_loop, layer_norm
        self.activation = activation
        if bias:
            self.h_bias = nn.Parameter(torch.zeros(out_feat))
        if layer_norm:
            self.layer_norm_weight = nn.LayerNorm(out_feat)
        if self_loop:
            self.loop_weight = nn.Parameter(torch.empty(in_feat, out_feat))
            nn.init.xavier_uniform_(self.loop_weight, nn.init.calculate_gain("relu"))
        self.dropout = nn.Dropout(dropout)

    def _neighbours(self, g: Graph, x: Tensor, etypes: Tensor, norm: Tensor | None) -> Tensor:
        if x.is_floating_point():
            x, weight = self.linear_r._operands(x)
            return ops.typed_spmm(g, x, weight, etypes, norm).flatten(1)
        if self.linear_r.regularizer == "bdd":
            raise ValueError("with the regularizer 'bdd', feat must be floating, and not ids")
        size = self.linear_r.in_size
        if len(x) and not (x.min() >= 0 and x.max() < size):
            raise ValueError(f"as ids, feat must be in [0, {size})")
        rows = etypes * size + x[g._storage.ends_on(x.device)[SRC]]
        messages = ops.gather(self.linear_r.get_weight().flatten(0, 1), rows)
        return ops.copy_e_sum(g, messages if norm is None else messages * per_row(norm, messages))

    def forward(
        self,
        g: Graph | TypedGraph,
        feat: Any,
        etypes: Any = None,
        norm: Tensor | None = None,
        *,
        presorted: bool = False,
    ) -> Any:
        """Sums the messages of all relations into each destination.

        Args:
            g: A `Graph` or a `TypedGraph`. If it is bipartite, its destinations are taken to be its
                first sources, type by type in a `TypedGraph`.
            feat: The sources' features, `[sources, in_feat]`. Or integer ids, `[sources]`, that
                stand for one-hot rows; `"bdd"` does not take these. For a `TypedGraph`, a dict of
                either by node type.
            etypes: Each edge's relation, from 0 to `num_rels - 1`, `[edges]`. A `Graph` needs it.
                For a `TypedGraph`, `None` takes `g.relation_ids()`.
            norm: A factor for each edge's message, `[edges]` or `[edges, 1]`. For a `TypedGraph`,
                it follows the edges of `g.flat`. `None` leaves the sum unnormalised.
            presorted: Ignored, because the types may come in any order.

        Returns:
            The destinations' new features, `[destinations, out_feat]`. For a `TypedGraph`, a dict
                of them by node type.
        """
        if isinstance(g, TypedGraph):
            etypes = g._type_ids(EDGE) if etypes is None else etypes
            return g.split_nodes(self._apply_to(g.flat, *_flat_features(g, feat), etypes, norm))
        expect_graph(g)
        own = destination_rows(g, feat) if self.self_loop else feat
        return self._apply_to(g, feat, own, etypes, norm)

    def _apply_to(self, g: Graph, x: Tensor, own: Tensor, etypes: Tensor, norm: Any) -> Any:
        out = self._neighbours(g, x, etypes, norm if norm is None else norm.reshape(g.num_edges))
        out = self.layer_norm_weight(out) if self.layer_norm else out
        if self.self_loop and own.is_floating_point():
            out = matmul(own, self.loop_weight, out)
        elif self.self_loop:
            out = out + ops.gather(self.loop_weight, own)
        if self.bias:
            out = add_bias(out, self.h_bias) if self.self_loop else out + self.h_bias
        return self.dropout(activated(self.activation, out))


class HGTConv(nn.Module):
    """The heterogeneous graph transformer's layer (Hu et al., 2020).

    It is scaled dot-product attention over all of a node's in-edges. Queries, keys and values have
    a map for each node type, and keys and values then one for each relation. Each relation also has
    a learnt factor for its logits in each head. The heads' results go through a map of the
    destination's type, and a learnt gate for that type mixes them with the input.

    Args:
        in_size: The width of a node's input features. If it is not `num_heads * head_size`, the
            input goes through a linear map before the gate.
        head_size: The width of each head.
        num_heads: The number of attention heads.
        num_ntypes: The number of node types.
        num_etypes: The number of relations.
        dropout: The dropout rate of the attention's mapped result, before the gate.
        use_norm: Whether to apply layer normalisation to the output.

    Examples:
        >>> g = ew.TypedGraph({("user", "rates", "film"): ([0, 1, 2], [0, 1, 1])})
        >>> layer = ew.nn.HGTConv(8, head_size=4, num_heads=3, num_ntypes=2, num_etypes=1)
        >>> layer(g, {"user": torch.randn(3, 8), "film": torch.randn(2, 8)})["film"].shape
        torch.Size([2, 12])
    """

    def __init__(
        self,
        in_size: int,
        head_size: int,
        num_heads: int,
        num_ntypes: int,
        num_etypes: int,
        dropout: float = 0.2,
        use_norm: bool = False,
    ) -> None:
        super().__init__()
        self.in_size, self.head_size, self.num_heads = in_size, head_size, num_heads
        self.use_norm, width, heads = use_norm, head_size * num_heads, range(num_heads)
        self.linear_k, self.linear_q, self.linear_v, self.linear_a = (
            TypedLinear(size, width, num_ntypes) for size in (in_size, in_size, in_size, width)
        )
        self.relation_pri = nn.ParameterList(nn.Parameter(torch.ones(num_etypes)) for _ in heads)
        self.relation_att, self.relation_msg = (
            nn.ModuleList(TypedLinear(head_size, head_size, num_etypes) for _ in heads)
            for _ in range(2)
        )
        self.skip = nn.Parameter(torch.ones(num_ntypes))
        self.drop = nn.Dropout(dropout)
        if use_norm:
            self.norm = nn.LayerNorm(width)
        if in_size != width:
            self.residual_w = nn.Parameter(nn.init.xavier_uniform_(torch.empty(in_size, width)))

    def forward(
        self,
        g: Graph | TypedGraph,
        x: Any,
        ntype: Any = None,
        etype: Any = None,
        *,
        presorted: bool = False,
    ) -> Any:
        """Attends over each destination's in-edges, of all relations together.

        Args:
            g: A `Graph` or a `TypedGraph`. If it is bipartite, its destinations are taken to be its
                first sources, type by type in a `TypedGraph`.
            x: The sources' features, `[sources, in_size]`. For a `TypedGraph`, a dict of them by
                node type.
            ntype: Each source's type, from 0 to `num_ntypes - 1`, `[sources]`. A `Graph` needs it.
                With a `TypedGraph` it is ignored.
            etype: Each edge's relation, from 0 to `num_etypes - 1`, `[edges]`. A `Graph` needs it.
                With a `TypedGraph` it is ignored.
            presorted: Ignored, because the types may come in any order.

        Returns:
            The destinations' new features, `[destinations, num_heads * head_size]`. For a
                `TypedGraph`, a dict of them by node type.
        """
        if isinstance(g, TypedGraph):
            types = [g._type_ids(at) for at in (SRC, DST, EDGE)]
            return g.split_nodes(self._apply_to(g.flat, *_flat_features(g, x), *types))
        expect_graph(g)
        return self._apply_to(
            g, x, destination_rows(g, x), ntype, destination_rows(g, ntype), etype
        )

    def _attend(self, g: Graph, query: Tensor, key: Tensor, value: Tensor, etype: Tensor) -> Any:
        for_keys, for_values = (
            torch.stack([linear.get_weight() for linear in maps], 1)  # type: ignore[operator]
            for maps in (self.relation_att, self.relation_msg)
        )
        for_keys = for_keys * torch.stack(list(self.relation_pri), 1)[..., None, None]
        if are_known(etype):
            relations = relations_of(g, etype, len(for_keys))
            return relations.attend(query, key, value, for_keys, for_values)
        operands = (key, for_keys), (value, for_values)
        key, value = (ops.gather_mm(ops.copy_u(g, x), w, idx_b=etype) for x, w in operands)
        weights = ops.edge_softmax(g, ops.e_dot_v(g, key, query) * self.head_size**-0.5)
        return ops.copy_e_sum(g, value * weights)

    def _apply_to(
        self, g: Graph, x: Tensor, own: Tensor, src_type: Tensor, dst_type: Tensor, etype: Tensor
    ) -> Any:
        query, key, value = (
            torch.unflatten(rows, 1, (self.num_heads, self.head_size))
            for rows in (
                self.linear_q(own, dst_type),
                self.linear_k(x, src_type),
                self.linear_v(x, src_type),
            )
        )
        out = self.drop(
            self.linear_a(self._attend(g, query, key, value, etype).flatten(1), dst_type)
        )
        kept = own if own.shape == out.shape else matmul(own, self.residual_w)
        share = ops.gather(self.skip.sigmoid(), dst_type)[:, None]
        out = torch.lerp(*promoted((kept, out, share)))
        return self.norm(out) if self.use_norm else out
