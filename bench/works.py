"""Each piece of work, as edgewise and as every installed peer would do it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, elu, leaky_relu

import edgewise as ew
import fusedmm_peer
import mkl_peer
from peers import Forms, dgl, pyg, torch_scatter, torch_sparse

Call: TypeAlias = Callable[[], Any]  # gives a tensor, or several

# A peer that needs more than this for its rows per edge sits the race out.
MEMORY_FOR_EDGES = 17 << 30


@dataclass
class Work:
    ours: Callable[[ew.Graph], Any]
    moved: int  # bytes that it must read and write, counting every gathered row
    peers: dict[str, Call] = field(default_factory=dict)
    # For a peer whose result is in another order: how to put ours in that order.
    reorder: dict[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)
    on_graph: bool = True


def _random(*shape: int, dtype: torch.dtype, grad: bool = False) -> Tensor:
    return torch.empty(shape, dtype=dtype).uniform_(-1, 1).requires_grad_(grad)


def _fits(f: Forms, like: Tensor, copies: float) -> bool:
    return f.edges * like[0].numel() * like.element_size() * copies < MEMORY_FOR_EDGES


def _gathered(f: Forms, x: Tensor, passes: int = 1) -> int:
    return passes * ((f.edges + f.nodes) * x[0].numel() * x.element_size() + 4 * f.edges)


def _scattered(rows: Tensor, f: Forms, reduce: str = "sum") -> Tensor:
    """As PyG does it."""
    index = f.dst.view(-1, *[1] * (rows.dim() - 1)).expand_as(rows)
    out = rows.new_zeros(f.nodes, *rows.shape[1:])
    if reduce == "sum":
        return out.scatter_add_(0, index, rows)
    return out.scatter_reduce_(0, index, rows, "amax", include_self=False)


def _with_backward(
    forward: Callable[..., Tensor], leaves: list[Tensor], seed: Tensor
) -> Callable[..., Any]:
    def run(*args: Any) -> tuple[Tensor, ...]:
        out = forward(*args)
        return out.detach(), *torch.autograd.grad(out, leaves, seed)

    return run


def spmm(f: Forms, width: int, dtype: torch.dtype, reduce: str) -> Work:
    x = _random(f.nodes, width, dtype=dtype)
    work = Work(lambda g: ew.ops.gspmm(g, "copy_lhs", reduce, x, None), _gathered(f, x))
    matrix = f.csr(dtype, torch.int32)
    if reduce == "sum":
        work.peers["torch.sparse @"] = lambda: matrix @ x
    if reduce == "sum" and mkl_peer.library and dtype is torch.float32 and x.is_cpu:
        work.peers["MKL"] = partial(mkl_peer.Product(f.offsets, f.columns, width), x)
    if (
        reduce == "sum"
        and fusedmm_peer.library
        and dtype is torch.float32
        and width % 16 == 0
        and width <= 128
    ):
        work.peers["FusedMM"] = partial(fusedmm_peer.product, f.offsets, f.columns, x)
    work.peers["torch.sparse.mm"] = lambda: torch.sparse.mm(
        matrix, x, "sum" if reduce == "sum" else "amax"
    )
    if torch_sparse:
        work.peers["torch_sparse"] = lambda: f.sparse_tensor.matmul(x, reduce)
    if dgl:
        work.peers["DGL"] = lambda: dgl.ops.gspmm(f.dgl_graph, "copy_lhs", reduce, x, None)
    if pyg and _fits(f, x, 8):
        work.peers["PyG"] = lambda: _scattered(x.index_select(0, f.src), f, reduce)
    return work


def weighted_spmm(f: Forms, heads: int, depth: int, dtype: torch.dtype) -> Work:
    x, w = _random(f.nodes, heads, depth, dtype=dtype), _random(f.edges, heads, 1, dtype=dtype)
    work = Work(lambda g: ew.ops.u_mul_e_sum(g, x, w), _gathered(f, x) + w.nbytes)
    offsets, columns, size = f.offsets.int(), f.columns.int(), (f.nodes, f.nodes)

    def head_by_head() -> Tensor:
        weights = w[..., 0].index_select(0, f.order).T.contiguous()
        matrices = (torch.sparse_csr_tensor(offsets, columns, values, size) for values in weights)
        return torch.stack([m @ x[:, h].contiguous() for h, m in enumerate(matrices)], 1)

    work.peers["torch.sparse @"] = head_by_head
    if dgl:
        work.peers["DGL"] = lambda: dgl.ops.u_mul_e_sum(f.dgl_graph, x, w)
    if pyg and _fits(f, x, 2):
        work.peers["PyG"] = lambda: _scattered(x.index_select(0, f.src).mul_(w).flatten(1), f)
    return work


def sddmm(f: Forms, width: int, dtype: torch.dtype) -> Work:
    x, y = _random(f.nodes, width, dtype=dtype), _random(f.nodes, width, dtype=dtype)
    work = Work(lambda g: ew.ops.u_dot_v(g, x, y), _gathered(f, x) + 8 * f.edges)
    pattern = f.csr(dtype, torch.int32)
    work.peers["sampled_addmm"] = lambda: torch.sparse.sampled_addmm(
        pattern, y, x.T, beta=0
    ).values()
    work.reorder["sampled_addmm"] = lambda ours: ours[f.order]
    if dgl:
        work.peers["DGL"] = lambda: dgl.ops.u_dot_v(f.dgl_graph, x, y)
    if pyg and _fits(f, x, 8):
        work.peers["PyG"] = lambda: x.index_select(0, f.src).mul_(y.index_select(0, f.dst)).sum(-1)
    return work


def _pyg_softmax(f: Forms, logits: Tensor) -> Tensor:
    weights: Tensor = pyg.utils.softmax(logits, f.dst, num_nodes=f.nodes)
    return weights


def softmax(f: Forms, heads: int, dtype: torch.dtype, backward: bool) -> Work:
    logits = _random(f.edges, heads, dtype=dtype, grad=backward)
    work = Work(lambda g: ew.ops.edge_softmax(g, logits), (5 if backward else 2) * logits.nbytes)
    if dgl:
        work.peers["DGL"] = lambda: dgl.ops.edge_softmax(f.dgl_graph, logits)
    if pyg:
        work.peers["PyG"] = lambda: _pyg_softmax(f, logits)
    if torch_scatter:
        work.peers["torch_scatter"] = lambda: torch_scatter.scatter_softmax(
            logits, f.dst, 0, f.nodes
        )
    return _and_backward(work, [logits], logits) if backward else work


def _and_backward(work: Work, leaves: list[Tensor], like: Tensor) -> Work:
    seed = _random(*like.shape, dtype=like.dtype)
    peers = {name: _with_backward(call, leaves, seed) for name, call in work.peers.items()}
    return Work(_with_backward(work.ours, leaves, seed), work.moved, peers)


def attention(f: Forms, heads: int, depth: int, dtype: torch.dtype, kind: str) -> Work:
    leaf = partial(_random, dtype=dtype, grad=True)
    row = (heads,) if kind == "gat" else (heads, depth)
    a, b = leaf(f.nodes, *row), leaf(f.nodes, *row)
    third = leaf(heads, depth) if kind == "gatv2" else leaf(f.nodes, heads, depth)
    value = a if kind == "gatv2" else third

    def ours(g: ew.Graph) -> Any:
        if kind == "dot":
            return ew.ops.dot_attention(g, b, a, value)
        return (ew.ops.gat_attention if kind == "gat" else ew.ops.gatv2_attention)(g, a, b, third)

    def activated(joint: Tensor) -> Tensor:
        return leaky_relu(joint, 0.2) if kind == "gat" else (leaky_relu(joint, 0.2) * third).sum(-1)

    def by_dgl() -> Any:
        g = f.dgl_graph
        if kind == "dot":
            logits = dgl.ops.u_dot_v(g, a, b) * depth**-0.5
        else:
            logits = activated(dgl.ops.u_add_v(g, a, b)).unsqueeze(-1)
        return dgl.ops.u_mul_e_sum(g, value, dgl.ops.edge_softmax(g, logits))

    def by_pyg() -> Tensor:
        at_src, at_dst = a.index_select(0, f.src), b.index_select(0, f.dst)
        logits = (
            (at_src * at_dst).sum(-1) * depth**-0.5 if kind == "dot" else activated(at_src + at_dst)
        )
        carried = at_src if kind == "gatv2" else value.index_select(0, f.src)
        return _scattered(carried * _pyg_softmax(f, logits).unsqueeze(-1), f)

    work = Work(ours, _gathered(f, value, 6 if kind == "dot" else 3))
    if dgl and _fits(f, value, 5 if kind == "gatv2" else 0.5):
        work.peers["DGL"] = by_dgl
    if pyg and _fits(f, value, 5 if kind == "gat" else 8):
        work.peers["PyG"] = by_pyg
    return _and_backward(work, [a, b, third], value)


def first_spmm(f: Forms, width: int, dtype: torch.dtype) -> Work:
    x, size = _random(f.nodes, width, dtype=dtype), (f.nodes, f.nodes)
    ones, pairs = torch.ones(f.edges, dtype=dtype), torch.stack([f.dst, f.src])
    work = Work(
        lambda _: ew.ops.copy_u_sum(ew.Graph(f.src, f.dst, f.nodes), x),
        _gathered(f, x) + 40 * f.edges,
        {"torch.sparse COO": lambda: torch.sparse_coo_tensor(pairs, ones, size) @ x},
        on_graph=False,
    )
    if _fits(f, x, 2):
        work.peers["PyG"] = lambda: _scattered(x.index_select(0, f.src), f)
    if torch_sparse:
        work.peers["torch_sparse"] = lambda: torch_sparse.SparseTensor(
            f.dst, col=f.src, sparse_sizes=size
        ).matmul(x)
    if dgl:
        ends = f.src.int(), f.dst.int()
        work.peers["DGL"] = lambda: dgl.ops.copy_u_sum(dgl.graph(ends, num_nodes=f.nodes), x)
    return work


def scatter(f: Forms, width: int, dtype: torch.dtype, reduce: str) -> Work:
    rows = _random(f.edges, width, dtype=dtype)
    work = Work(
        lambda _: ew.ops.scatter(rows, f.dst, f.nodes, reduce),
        _gathered(f, rows),
        {"torch scatter": lambda: _scattered(rows, f, reduce)},
        on_graph=False,
    )
    if reduce == "sum":
        work.peers["index_add_"] = lambda: rows.new_zeros(f.nodes, width).index_add_(0, f.dst, rows)
    # Its max is wrong on the 3 billion elements of `products`.
    if torch_scatter and (reduce == "sum" or rows.numel() < 2**31):
        work.peers["torch_scatter"] = lambda: torch_scatter.scatter(
            rows, f.dst, 0, None, f.nodes, reduce
        )
    return work


def training_step(f: Forms) -> Work:
    """Forward, loss, backward and Adam, from the same weights. Each call gives its loss."""
    x, labels = _random(f.nodes, 128, dtype=torch.float32), torch.randint(40, (f.nodes,))
    sizes = [(128, 16, 8), (128, 40, 1)]
    layers = [ew.nn.GATConv(*size, allow_zero_in_degree=True) for size in sizes]

    def trainer(
        pair: list[Any], call: Callable[[Any, Any, Tensor], Tensor]
    ) -> Callable[[Any], Tensor]:
        # A rate of 0 does all the work and leaves the weights, so every step can be compared.
        optimiser = torch.optim.Adam([p for layer in pair for p in layer.parameters()], lr=0)

        def step(graph: Any) -> Tensor:
            optimiser.zero_grad()
            hidden = elu(call(pair[0], graph, x).flatten(1))
            loss = cross_entropy(call(pair[1], graph, hidden).flatten(1), labels)
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            return loss.detach()

        return step

    work = Work(trainer(layers, lambda layer, g, h: layer(g, h)), 0)
    if dgl:
        twins = [dgl.nn.GATConv(*size, allow_zero_in_degree=True) for size in sizes]
        for twin, layer in zip(twins, layers, strict=True):
            twin.load_state_dict(layer.state_dict())
        work.peers["DGL"] = partial(trainer(twins, lambda layer, g, h: layer(g, h)), f.dgl_graph)
    if pyg and _fits(f, x, 6):
        twins = [pyg.nn.GATConv(*size, add_self_loops=False) for size in sizes]
        for twin, layer in zip(twins, layers, strict=True):
            twin.load_state_dict(
                {
                    "lin.weight": layer.fc.weight,
                    "att_src": layer.attn_l,
                    "att_dst": layer.attn_r,
                    "bias": layer.bias,
                }
            )
        step = trainer(twins, lambda layer, pairs, h: layer(h, pairs))
        work.peers["PyG"] = partial(step, torch.stack([f.src, f.dst]))
    return work


def table(
    width: int = 128, heads: int = 8, dtype: torch.dtype = torch.float32
) -> dict[str, Callable[[Forms], Work]]:
    """By default the headline sizes. The attention rows have `heads` of depth 16."""
    by_width: dict[str, Any] = {"width": width, "dtype": dtype}
    by_heads: dict[str, Any] = {"heads": heads, "dtype": dtype}
    return {
        "spmm-sum": partial(spmm, **by_width, reduce="sum"),
        "spmm-max": partial(spmm, **by_width, reduce="max"),
        "spmm-weighted": partial(weighted_spmm, **by_heads, depth=16),
        "sddmm-dot": partial(sddmm, **by_width),
        "softmax": partial(softmax, **by_heads, backward=False),
        "softmax-backward": partial(softmax, **by_heads, backward=True),
        "gat": partial(attention, **by_heads, depth=16, kind="gat"),
        "gatv2": partial(attention, **by_heads, depth=16, kind="gatv2"),
        "dot-attention": partial(attention, **by_heads, depth=16, kind="dot"),
        "first-spmm": partial(first_spmm, width=32, dtype=dtype),
        "scatter-sum": partial(scatter, **by_width, reduce="sum"),
        "scatter-max": partial(scatter, **by_width, reduce="max"),
        "training-step": training_step,
    }
