"""Which of PyG's message-passing layers store no row per edge once accelerated, and what stops the
rest. Each is also compared with the plain layer, in its output and its gradients."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

import edgewise as ew
import pyg_library

NODES, EDGES, WIDTH = 300, 70_000, 32
# Fewer numbers for each edge, such as a weight or a logit for each head, are no row of features.
_FEW = 16


def _mlp(first: int, last: int = WIDTH) -> nn.Module:
    return nn.Sequential(nn.Linear(first, WIDTH), nn.SiLU(), nn.Linear(WIDTH, last))


def cases() -> Iterator[tuple[str, tuple[Any, ...], tuple[Any, ...]]]:
    """Each layer's name, the arguments that make it, and those of a call."""
    x, pos = torch.randn(NODES, WIDTH), torch.randn(NODES, 3)
    ends = torch.randint(NODES, (2, EDGES))
    attr, kinds = torch.rand(EDGES, 4), torch.randint(3, (EDGES,))
    w, both, usual = WIDTH, (WIDTH, WIDTH), (x, ends)
    for name in (
        "ARMAConv ClusterGCNConv FeaStConv FiLMConv GATConv GATv2Conv GCNConv GENConv GeneralConv "  # noqa: SIM905
        "GraphConv LEConv MFConv MixHopConv ResGatedGraphConv SAGEConv SGConv SuperGATConv TAGConv "
        "TransformerConv EGConv HypergraphConv".split()
    ):
        yield name, both, usual
    for name in ("AGNNConv", "LGConv", "SimpleConv", "WLConvContinuous"):
        yield name, (), usual
    yield "APPNP", (2, 0.1), usual
    yield "CGConv", (w, 4), (*usual, attr)
    yield "ChebConv", (*both, 2), usual
    yield "DNAConv", (w,), (torch.randn(NODES, 2, w), ends)
    yield "EdgeConv", (_mlp(2 * w),), usual
    yield "FAConv", (w,), (x, *usual)
    yield "FastRGCNConv", (*both, 3), (*usual, kinds)
    yield "GCN2Conv", (w, 0.1), (x, *usual)
    yield "GINConv", (_mlp(w),), usual
    yield "GINEConv", (_mlp(w),), (*usual, torch.randn(EDGES, w))
    yield "GMMConv", (*both, 4, 3), (*usual, attr)
    yield "GatedGraphConv", (w, 2), usual
    yield "HEATConv", (*both, 2, 3, 4, 4, 4), (*usual, torch.randint(2, (NODES,)), kinds, attr)
    typed = {"a": x}, {("a", "to", "a"): ends}
    yield "HANConv", (*both, (["a"], list(typed[1]))), typed
    yield "HGTConv", (*both, (["a"], list(typed[1])), 2), typed
    mesh = torch.stack([torch.randint(EDGES // 4, (EDGES,)), torch.arange(EDGES) // 4])
    yield "MeshCNNConv", both, (torch.randn(EDGES // 4, w), mesh)
    yield "NNConv", (4, w, _mlp(4, 4 * w)), (x[:, :4], ends, attr)
    yield "PDNConv", (*both, 4, 8), (*usual, attr)
    yield "PNAConv", (*both, ["mean", "max", "std"], ["identity"], torch.ones(30)), usual
    yield "PPFConv", (_mlp(w + 4),), (x, pos, pos.flip(1), ends)
    yield "PointGNNConv", (_mlp(w, 3), _mlp(w + 3), _mlp(w)), (x, pos, ends)
    yield "PointNetConv", (_mlp(w + 3),), (x, pos, ends)
    yield "PointTransformerConv", both, (x, pos, ends)
    yield "RGATConv", (*both, 3), (*usual, kinds)
    yield "RGCNConv", (*both, 3), (*usual, kinds)
    yield "SSGConv", (*both, 0.1), usual
    yield "SignedConv", (*both, True), (*usual, ends.flip(1))


def obstacle(name: str, arguments: tuple[Any, ...], inputs: tuple[Any, ...]) -> str | None:
    """What made it store rows, if a step allocates as much. It raises if the accelerated layer
    disagrees with the plain one."""
    plain, results = getattr(pyg_library.nn, name)(*arguments).double().eval(), []
    inputs = torch.utils._pytree.tree_map_only(
        torch.Tensor, lambda t: t.double().requires_grad_() if t.is_floating_point() else t, inputs
    )
    given = [t for t in torch.utils._pytree.tree_leaves(inputs) if t.requires_grad]
    with ew.fusion_report() as report:
        for layer in (plain, ew.accelerate(copy.deepcopy(plain))):
            (out,) = torch.utils._pytree.tree_leaves(layer(*inputs))
            leaves = [*given, *(p for p in layer.parameters() if p.requires_grad)]
            results.append(
                (out, torch.autograd.grad(out.sin().sum(), leaves, materialize_grads=True))
            )
    torch.testing.assert_close(*results, equal_nan=True, rtol=1e-6, atol=1e-6)
    with torch.profiler.profile(profile_memory=True) as profile:
        torch.utils._pytree.tree_leaves(layer(*inputs))[0].sum().backward()
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    if largest < 8 * _FEW * EDGES:
        return None
    stored = [event.what for event in report.events if event.kind == "stored"]
    return (
        stored[-1] if stored else f"{largest // (8 * EDGES)} numbers an edge, outside its messages"
    )


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    stopped = {name: obstacle(name, *case) for name, *case in sorted(cases())}
    fused = [name for name, found in stopped.items() if not found]
    print(f"{len(fused)} of {len(stopped)} store no row per edge:", *fused)
    for name, found in stopped.items():
        if found:
            print(f"{name}: {found}")
    kinds = {name: getattr(pyg_library.nn.conv, name) for name in pyg_library.nn.conv.__all__}
    passing = {
        name for name, kind in kinds.items() if issubclass(kind, pyg_library.nn.MessagePassing)
    }
    print("not tried:", *sorted(passing - stopped.keys() - {"MessagePassing"}))


if __name__ == "__main__":
    main()
