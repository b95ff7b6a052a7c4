"""Linear maps of an edge's row, and small contractions of two rows."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from edgewise.fusion import _costs
from edgewise.fusion._capture import Call, is_pending
from edgewise.fusion._terms import AFFINE, Node, Term, UnfusableError, dense_strides, joined
from edgewise.fusion._vocabulary import word

# Of one edge, as for heads or the three axes of space. Each gets a product of its own.
_MOST_ROWS = 8


@word("linear")
def linear(call: Call, tensor: Tensor, weight: Tensor, bias: Tensor | None = None) -> Term:
    if weight.dim() != 2 or tensor.dim() < 2 or tensor.shape[-1] != weight.shape[1]:
        raise UnfusableError("shapes that do not fit")
    (out, width), count = weight.shape, math.prod(tensor.shape[1:-1])
    if count > _MOST_ROWS or (bias is not None and bias.shape != (out,)):
        raise UnfusableError("many rows for each edge")
    x = call.rows(tensor)
    parameters = [call.shared(t, call.dtype).node for t in (weight, bias) if t is not None]
    rows = (x.view([width], [1], at * width).node for at in range(count))
    products = [Term(Node(AFFINE, (row, *parameters), out), [out]) for row in rows]
    return Term(joined(products, 0).node, (*x.shape[:-1], out))


def _contract(call: Call, names: Sequence[str], result: str, tensors: Sequence[Tensor]) -> Term:
    """The first letter of the result is that of the edges."""
    edge, sizes = result[:1], dict[str, int]()
    for letters, tensor in zip(names, tensors, strict=True):
        repeated = len(set(letters)) < len(letters) or len(letters) != tensor.dim()
        if (
            repeated
            or not edge
            or edge in letters[1:]
            or (is_pending(tensor) and letters[0] != edge)
        ):
            raise UnfusableError("this equation")
        for letter, size in zip(letters, tensor.shape, strict=True):
            if sizes.setdefault(letter, size) != size:
                raise UnfusableError("shapes that do not fit")
    if len(set(result)) < len(result) or not sizes.keys() >= set(result):
        raise UnfusableError("this equation")
    order = [*result[1:], *(letter for letter in sizes if letter not in result)]
    shape = [sizes[letter] for letter in order]
    if math.prod(shape) > _costs.limits_on(call.device).width:
        raise UnfusableError("too large a contraction")
    terms = []
    for letters, tensor in zip(names, tensors, strict=True):
        term = call.rows(tensor) if letters[:1] == edge else call.shared(tensor)
        strides = dict(zip(letters.removeprefix(edge), dense_strides(term.shape), strict=True))
        terms.append(term.view(shape, [strides.get(letter, 0) for letter in order]))
    product: Term = functools.reduce(operator.mul, terms)
    return product.fold(range(len(result) - 1, len(order)), keep=False)


@word("einsum")
def _einsum(call: Call, equation: str, *given: Any) -> Term:
    tensors = given if isinstance(given[0], Tensor) else given[0]
    left, arrow, result = str(equation).replace(" ", "").partition("->")
    names = left.split(",")
    if not arrow or "." in left or len(names) != len(tensors):
        raise UnfusableError("this equation")
    if len(names) == 2 and len(names[1]) == 2 and result[:-1] == names[0][:-1] != "":
        summed, made = names[0][-1], result[-1]
        if summed != made and made not in names[0] and set(names[1]) == {summed, made}:
            return linear(call, tensors[0], tensors[1] if names[1][0] == made else tensors[1].mT)
    return _contract(call, names, result, tensors)


@word("matmul")
def _matmul(call: Call, a: Tensor, b: Tensor) -> Any:
    if b.dim() == 2 and not is_pending(b):
        return linear(call, a, b.T)
    if b.dim() == 1 and not is_pending(b):
        out = linear(call, a, b[None])
        return Term(out.node, out.shape[:-1])
    if a.dim() != b.dim() or not 3 <= a.dim() <= 4:
        raise UnfusableError("along the edges")
    batch = "eh"[: a.dim() - 2]
    return _contract(call, [f"{batch}ij", f"{batch}jk"], f"{batch}ik", [a, b])


def _of_rank(rank: int, call: Call, a: Tensor, b: Tensor) -> Any:
    if not a.dim() == b.dim() == rank:
        raise UnfusableError("shapes that do not fit")
    return _matmul(call, a, b)


word("mm")(functools.partial(_of_rank, 2))
word("bmm")(functools.partial(_of_rank, 3))
