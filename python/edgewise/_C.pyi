from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from torch import Tensor

# A capsule that owns a C graph, with the graph's sources, destinations and edges.
_Made: TypeAlias = tuple[object, tuple[int, int, int]]
# What keeps the memory alive, its address, the number of ids, and their size in bytes.
_Ids: TypeAlias = tuple[object, int, int, int]
# One entry for each of the operator's outputs; None for those not wanted or not produced.
_Outputs: TypeAlias = tuple[Any, ...]

version: str

def use_threads(count: Callable[[], int], openmp_library: bytes | None, /) -> bool: ...
def backends() -> list[str]: ...
def set_backend(name: str, /) -> str: ...
def graph_create(src: Tensor, dst: Tensor, num_src: int, num_dst: int, /) -> _Made: ...
def graph_from_csr(offsets: Tensor, columns: Tensor, num_dst: int, /) -> _Made: ...
def graph_borrow(*arrays: Tensor) -> _Made: ...
def graph_batch(*handles: object) -> _Made: ...
def graph_unbatch(handle: object, sizes: Tensor, /) -> list[_Made]: ...

# Calls ew_graph_<name>, and gives the new graph, if any, and the id lists.
def graph_call(
    name: str, handle: object, side: int, x: Tensor | None, y: Tensor | None, /
) -> tuple[_Made | None, tuple[_Ids, ...]]: ...
def operator(name: str, /) -> object: ...

# Bit i of `wanted` asks for output i.
def run(
    op: object, handle: object, attrs: tuple[float, ...], wanted: int, /, *inputs: Tensor | None
) -> _Outputs: ...

# As `run`, if the call needs nothing else. None if it needs autograd; False if the tensors are not
# ordinary CPU ones, PyTorch is tracing, or the handle is False.
def dispatch(
    op: object, handle: object, attrs: tuple[float, ...], wanted: int, /, *inputs: Tensor | None
) -> _Outputs | Literal[False] | None: ...

# Raises what `run` would for these dtypes and shapes, on any device.
def check(
    op: object, handle: object, attrs: tuple[float, ...], wanted: int, /, *inputs: Tensor | None
) -> None: ...
