from collections.abc import Callable
from typing import Any, TypeAlias

from torch import Tensor

# A capsule that owns a C graph, with the graph's sources, destinations and edges.
_Made: TypeAlias = tuple[object, tuple[int, int, int]]
# What keeps the memory alive, its address, the number of ids, and their size in bytes.
_Ids: TypeAlias = tuple[object, int, int, int]
# One entry for each of the operator's outputs; None for those not wanted or not produced.
_Outputs: TypeAlias = tuple[Any, ...]

version: str

# The enumerators of the C headers, without their EW_.
def __getattr__(name: str) -> int: ...
def use_threads(count: Callable[[], int], openmp_library: bytes | None, /) -> bool: ...
def use_outputs(empty: Callable[..., tuple[Tensor, bool]], /) -> None: ...
def empty_cache() -> None: ...
def outruns_blas() -> bool: ...
def blank(count: int, /) -> _Ids: ...
def backends() -> list[str]: ...
def set_backend(name: str, /) -> str: ...
def graph_create(
    src: Tensor, dst: Tensor, num_src: int, num_dst: int, place: object = None, /
) -> _Made: ...

# Both ends, both counts, a survey of each end, and a place.
def graph_trust(*args: Any) -> _Made: ...
def graph_from_csr(offsets: Tensor, columns: Tensor, num_dst: int, place: object, /) -> _Made: ...
def graph_borrow(*arrays: Tensor) -> _Made: ...
def graph_batch(*handles: object) -> _Made: ...
def graph_unbatch(handle: object, sizes: Tensor, /) -> list[_Made]: ...

# Calls ew_graph_<name>, and gives the new graph, if any, and the id lists.
def graph_call(
    name: str, handle: object, side: int, x: Tensor | None, y: Tensor | None, /
) -> tuple[_Made | None, tuple[_Ids, ...]]: ...
def operator(name: str, /) -> object: ...

# A program is an array of ew_step.
def message_gradient(program: bytes, given: int, wanted: int, /) -> bytes: ...

# Bit i of `wanted` asks for output i. The items of a last input that is variadic come one by one.
def run(
    op: object, handle: object, attrs: tuple[Any, ...], wanted: int, /, *inputs: Tensor | None
) -> _Outputs: ...

# 0 if `run` can take these tensors, 1 if they also need autograd, and 2 if they are not ordinary
# ones, or something is watching. Unless `on_device`, ordinary tensors are on the CPU.
def route(on_device: bool, /, *inputs: Tensor | None) -> int: ...

# Raises what `run` would for inputs of these shapes and dtypes, or gives each output's.
def infer(
    op: object, counts: tuple[int, ...], attrs: tuple[float, ...], inputs: tuple[Any, ...], /
) -> tuple[_Spec | None, ...]: ...
def use_blas(library: bytes, /) -> None: ...

# A shape and the name of a dtype.
_Spec: TypeAlias = tuple[tuple[int, ...], str]
_Ports: TypeAlias = list[tuple[str, _Spec]]

def load_operators(path: bytes, /) -> None: ...

# The fields of `Descriptor`, in ops/_primitive.py.
def describe(op: object, /) -> tuple[Any, ...]: ...

# Any operator, with a list for a variadic input. Gives every output that the call can have.
def invoke(
    op: object,
    handle: object,
    attrs: tuple[float, ...],
    inputs: tuple[Any, ...],
    allocate: Callable[[_Spec], Tensor],
    /,
) -> list[Tensor]: ...

# An empty plan, or a saved one. Its tensors are (storage, byte offset, a tensor laid out alike).
def plan_open(path: bytes | None, place: object, /) -> object: ...

# An input, or with no name a constant. These three give the number of the (first) thing added.
def plan_add_tensor(plan: object, name: str | None, tensor: Tensor, /) -> int: ...
def plan_add_graph(plan: object, handle: object, /) -> int: ...
def plan_add_call(
    plan: object,
    op: object,
    graph: int,
    attrs: tuple[float, ...],
    wanted: int,
    inputs: tuple[Any, ...],
    /,
) -> int: ...
def plan_add_output(plan: object, name: str, tensor: tuple[int, int, Tensor], /) -> None: ...
def plan_compile(plan: object, limits: tuple[int, int, int], place: object, /) -> None: ...
def plan_save(plan: object, path: bytes, /) -> None: ...
def plan_ports(plan: object, /) -> tuple[_Ports, _Ports]: ...
def plan_print(plan: object, /) -> str: ...
def runner_create(plan: object, place: object, /) -> object: ...

# The inputs and then the outputs. Gives the timeline if it is `traced`.
def runner_run(
    runner: object, tensors: tuple[Tensor, ...], traced: bool, place: object, /
) -> str | None: ...

# A place is (what `device_open` gave, a graph's handle or None). Operators take one for
# their `handle` when the tensors are on that device. `owner` gives its stream and memory.
def device_open(name: str, owner: object, /) -> object: ...

# "self_test", "prepare" and "surveys"; or "ends", "csr" and "csc", which give those addresses.
def device_call(what: str, place: object, /) -> Any: ...

# Each driver's name and number of devices, and if it has none, why.
def devices() -> list[tuple[str, int, str]]: ...
def device_print(name: str, /) -> str: ...
def device_check(name: str, /) -> int: ...

# Sampling and partitions. src/sample/sample.h and src/graph/parts.h say what each call does, and
# sampling/_steps.py what the tuples hold.
_Array: TypeAlias = Any  # a dense NumPy array

# `rule` is the seed, the layer, replace, self_loops, edge_ids, node_times and latest.
def draw(
    adjacency: tuple[Any, ...],
    nodes: _Array,
    fanouts: _Array,
    keys: _Array | None,
    excluded: _Array | None,
    times: _Array | None,
    until: _Array | None,
    rule: tuple[Any, ...],
    threaded: bool,
    /,
) -> tuple[_Ids, _Ids, _Ids | None]: ...
def number(
    known: _Array,
    known_roots: _Array | None,
    items: _Array,
    item_roots: _Array | None,
    numbers: _Array,
    bound: int,
    distinct: bool,
    threaded: bool,
    /,
) -> tuple[_Ids, _Ids | None]: ...
def block(
    offsets: _Array,
    sources: _Array,
    num_src: int,
    typed_sources: tuple[_Array, ...] | None,
    typed_edges: tuple[_Array, ...] | None,
    threaded: bool,
    /,
) -> _Made: ...

# `rule` is the seed, p, q, sorted and stay.
def walk(
    adjacency: tuple[Any, ...],
    starts: _Array,
    relations: _Array | None,
    stops: _Array | None,
    nodes: _Array,
    edge_ids: _Array | None,
    rule: tuple[Any, ...],
    threaded: bool,
    /,
) -> None: ...

# `rule` is the number of columns, the seed, and whether loops count.
def negatives(
    adjacency: tuple[Any, ...],
    sources: _Array | None,
    src: _Array,
    dst: _Array,
    rule: tuple[int, int, bool],
    threaded: bool,
    /,
) -> None: ...
def match(adjacency: tuple[Any, ...], order: _Array, clusters: _Array, seed: int, /) -> None: ...
def edge_lists(
    offsets: _Array,
    sources: _Array,
    edge_ids: _Array,
    src: _Array,
    dst: _Array,
    ids: _Array,
    first: int,
    threaded: bool,
    /,
) -> None: ...
def route_nodes(
    bounds: _Array,
    cached: _Array | None,
    nodes: _Array,
    offsets: _Array,
    order: _Array,
    rows: _Array,
    own: int,
    /,
) -> None: ...
def copy_rows(
    to: _Array, to_picks: _Array | None, source: _Array, source_picks: _Array | None, /
) -> None: ...
def claim_places(rows: _Array, cursors: _Array, places: _Array, /) -> None: ...
def stream_assign(
    offsets: _Array,
    neighbours: _Array,
    weights: _Array,
    limits: _Array,
    loads: _Array,
    owners: _Array,
    first: int,
    /,
) -> None: ...

# `periodic` has a byte of three bits for each part, or one for all. `rule` is the cutoff, the
# limit, self_loops and nearest. It gives the graph, the shifts if there is a cell, and each
# part's edges.
def search(
    place: object,
    pos: Tensor,
    offsets: _Array | None,
    queries: Tensor | None,
    query_offsets: _Array | None,
    cell: Tensor | None,
    periodic: bytes,
    rule: tuple[float, int, bool, bool],
    /,
) -> tuple[_Made, Tensor | None, list[int]]: ...
def farthest(
    place: object,
    pos: Tensor,
    offsets: _Array | None,
    counts: _Array,
    starts: _Array,
    ids: Tensor,
    /,
) -> None: ...
