"""`vmap` and forward mode, for every operator, from what it has for the backward pass."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from edgewise import _tracing
from edgewise._adjacency import TensorStorage
from edgewise.graph import Graph
from edgewise.ops._primitive import Attrs, Primitive, Tensors

_MOST_DIMENSIONS = 8


def unwrapped_graph(graph: Graph) -> Graph:
    """A graph that was an argument of the transformed function has had its tensors wrapped."""
    storage = graph._storage
    if storage.handle or not isinstance(storage, TensorStorage):
        return graph
    tensors = list(map(_tracing.unwrapped, storage.tensors))
    if any(tensor.dim() != 1 for tensor in tensors):
        raise ValueError("vmap cannot map over graphs: make one of them with ew.batch")
    return graph._replace(storage=TensorStorage(tensors))


def batched(
    op: Primitive, run: Callable[[Any], Tensors], size: int, dims: Attrs, inputs: Tensors
) -> tuple[Tensors, Attrs]:
    """The outputs for a batch that lies along `dims` of the inputs, and where it lies in them."""
    folded = [name in op.columnwise for name in op.names_of(inputs)]
    given = [(t, dim, fold) for t, dim, fold in zip(inputs, dims, folded, strict=True)]
    rank = max(t.dim() - (dim is not None) for t, dim, _ in given if t is not None)
    if rank >= _MOST_DIMENSIONS or any(dim is not None and not fold for _, dim, fold in given):
        if size == 0:
            raise ValueError(f"vmap of {op.name} needs a batch of at least 1, got 0")
        members = (
            run([t if d is None else t.select(d, i) for t, d, _ in given]) for i in range(size)
        )
        outputs = [None if o[0] is None else torch.stack(o, 1) for o in zip(*members, strict=True)]
    else:

        def as_columns(tensor: Tensor, dim: int | None) -> Tensor:
            """[rows, batch, ...], padded as broadcasting would, with the batch never last."""
            tensor = tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            ones = (None,) * (max(rank, 2) + 1 - tensor.dim())
            return tensor.transpose(0, 1)[(slice(None), slice(None), *ones)]

        found = run([as_columns(t, d) if fold and t is not None else t for t, d, fold in given])
        made = [None if out is None or out.dim() == 1 else out for out in found]  # see _library
        outputs = [out.squeeze(2) if out is not None and rank == 1 else out for out in made]
    return tuple(outputs), tuple(None if out is None else 1 for out in outputs)


def is_batched_gradient(tensor: Any) -> bool:
    """From `is_grads_batched=True`, which has an older vmap of its own, with no rules for us."""
    return (
        type(tensor) is Tensor
        and tensor.layout is torch.strided
        and not torch._C._has_storage(tensor)
    )


def each_gradient(run: Callable[..., Tensors], inputs: Tensors) -> Tensors:
    level = torch._C._vmapmode_increment_nesting() - 1
    torch._C._vmapmode_decrement_nesting()
    stacks = {
        at: torch._remove_batch_dim(t, level, 0, 0)
        for at, t in enumerate(inputs)
        if is_batched_gradient(t)
    }
    members = (
        run(*(dict(enumerate(inputs)) | dict(zip(stacks, own, strict=True))).values())
        for own in zip(*stacks.values(), strict=True)
    )
    return tuple(
        None if outputs[0] is None else torch._add_batch_dim(torch.stack(outputs), 0, level)
        for outputs in zip(*members, strict=True)
    )


def pull_back(function: Callable[..., Sequence[Any]], inputs: Tensors, grads: Tensors) -> Tensors:
    """The gradients by `inputs` of `function(*inputs)`. None is allowed anywhere."""
    used = [at for at, t in enumerate(inputs) if t is not None and t.is_floating_point()]
    seeds: list[Tensor] = []

    def seeded(*variables: Tensor) -> list[Tensor]:
        own = dict(zip(used, variables, strict=True))
        outputs = function(*(own.get(at, tensor) for at, tensor in enumerate(inputs)))
        pairs = zip(outputs, grads, strict=True)
        kept = [pair for pair in pairs if pair[0] is not None and pair[1] is not None]
        seeds.extend(grad for _, grad in kept)
        return [out for out, _ in kept]

    if _tracing.in_transform():
        # A saved tensor may still have the wrapper of a transform that has ended.
        primals = [torch._C._functorch.unwrap_if_dead(inputs[at]) for at in used]
        found = torch.func.vjp(seeded, *primals)[1](seeds)
    else:  # torch.func refuses to run under saved-tensor hooks, as of checkpointing
        deeper = torch.is_grad_enabled()
        with torch.enable_grad():
            # Each is a variable of its own, even if one tensor came twice.
            variables = [
                t.view_as(t) if t.requires_grad else t.detach().requires_grad_()
                for t in (inputs[at] for at in used)
            ]
            pairs = [p for p in zip(seeded(*variables), seeds, strict=True) if p[0].requires_grad]
            if not pairs:
                return (None,) * len(inputs)
            outputs, weights = zip(*pairs, strict=True)
        found = torch.autograd.grad(
            outputs, variables, weights, create_graph=deeper, materialize_grads=True
        )
    by_input = dict(zip(used, found, strict=True))
    return tuple(by_input.get(at) for at in range(len(inputs)))


def push_forward(
    op: Primitive,
    graph: Any,
    attrs: Attrs,
    saved: Tensors,
    note: Any,
    varying: dict[int, Any],
    tangents: Tensors,
) -> Tensors:
    """The outputs' tangents. The backward pass is linear in its gradients, and its transpose is
    forward mode. `varying` has the shape, dtype and device of each differentiable output."""
    needs = tuple(tangent is not None for tangent in tangents)
    grads: list[Any] = [None] * max(len(op.descriptor.outputs), max(varying) + 1)
    for at, (shape, dtype, device) in varying.items():
        grads[at] = torch.zeros(shape, dtype=dtype, device=device)
    # PyTorch turns tangents off in here, which would lose those of an outer jvp without a word.
    with forward_ad._set_fwd_grad_enabled(True):
        primals = tuple(t if t is None else forward_ad.unpack_dual(t).primal for t in saved)  # type: ignore[no-untyped-call]
        return pull_back(
            lambda *grads: op.backward(graph, attrs, primals, note, grads, needs),
            tuple(grads),
            tangents,
        )
