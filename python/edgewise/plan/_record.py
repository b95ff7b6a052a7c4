"""Making a plan by watching a function run once.

A tensor *varies* if it was computed from the plan's inputs. What happens to the others is left to
PyTorch, and they become constants where they meet one that varies. Tensors are known by their
storage, so every kind of view needs no handling at all.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from edgewise import _C
from edgewise.ops._primitive import Attrs, Descriptor, Tensors
from edgewise.plan._lower import LOWERINGS, READS_ONLY_SHAPE
from edgewise.plan._operator import Operator
from edgewise.plan._plan import Plan, as_limits, place_for


def _storage_key(tensor: Tensor) -> int:
    key: int = tensor.untyped_storage()._cdata
    return key


class _Recorder(TorchDispatchMode):  # type: ignore[no-untyped-call]
    records_plan = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.handle = _C.plan_open(None, None)
        # Each entry holds on to its object, so that no other can take its key.
        self._varying: dict[int, tuple[int, Tensor]] = {}
        # Zeros that the function has made, and so may add to in place.
        self._accumulators: dict[int, Tensor] = {}
        self._graphs: dict[int, tuple[int, object]] = {}

    def varies(self, tensor: object) -> bool:
        return (
            isinstance(tensor, Tensor)
            and tensor.layout is torch.strided
            and _storage_key(tensor) in self._varying
        )

    def add_input(self, name: str, example: Tensor) -> Tensor:
        if example.dim() == 0:
            raise ValueError(f"{name} must have at least one dimension, got none")
        tensor = example.detach().resolve_neg().clone(memory_format=torch.contiguous_format)
        self._varying[_storage_key(tensor)] = _C.plan_add_tensor(self.handle, name, tensor), tensor
        return tensor

    def view_of(self, given: Any) -> Any:
        if not isinstance(given, Tensor):
            return given and [self.view_of(item) for item in given]
        tensor = given.reshape(1) if given.dim() == 0 else given
        if self.varies(tensor):
            offset = int(tensor.storage_offset()) * tensor.element_size()
            return self._varying[_storage_key(tensor)][0], offset, tensor
        tensor = tensor.resolve_neg().cpu().contiguous()
        return _C.plan_add_tensor(self.handle, None, tensor), 0, tensor

    def call(
        self,
        native: object,
        graph: Any,
        attrs: Attrs,
        wanted: int,
        inputs: Tensors,
        run: Callable[[Any, Attrs, Tensors], Tensors],
    ) -> Tensors:
        """One of the library's operators, which `run` performs."""
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            outputs = run(graph, attrs, inputs)
            if not any(map(self.varies, tree_leaves(inputs))):
                return outputs
            views, number = tuple(map(self.view_of, inputs)), self._number_of(graph)
            if Descriptor(*_C.describe(native)).attrs == "s":  # a program's inputs come one by one
                views = views[0], list(views[1:])
            first = _C.plan_add_call(self.handle, native, number, attrs, wanted, views)
            for storage, output in enumerate((o for o in outputs if o is not None), first):
                self._varying[_storage_key(output)] = storage, output
        return outputs

    def _number_of(self, graph: Any) -> int:
        if graph is None:
            return -1
        native = graph._storage.native()
        if id(native) not in self._graphs:
            self._graphs[id(native)] = _C.plan_add_graph(self.handle, native), native
        return self._graphs[id(native)][0]

    def _emit(self, name: str, attrs: Attrs, *inputs: Any) -> Tensor:
        op = Operator(name)
        output: Tensor = self.call(op._native, None, attrs, 1, op._arrange(inputs), op._run)[0]
        return output

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise ValueError(
                f"a plan cannot draw random numbers, as {name} does: for dropout, call eval()"
            )
        if (
            func.is_view
            or name in READS_ONLY_SHAPE
            or not any(map(self.varies, tree_leaves((args, kwargs))))
        ):
            result = func(*args, **kwargs)
            if name in ("zeros", "zeros_like", "new_zeros"):
                self._accumulators[_storage_key(result)] = result
            return result
        lower = LOWERINGS.get(name.removesuffix("_"))
        try:
            if lower is None or "out" in func._overloadname:
                raise NotImplementedError
            result = lower(self._emit, *args, **kwargs)
        except NotImplementedError as error:
            raise ValueError(f"a plan has no operator for {func} {error}".rstrip()) from None
        return self._overwrite(args[0], result, name) if name.endswith("_") else result

    def _overwrite(self, target: Tensor, result: Tensor, name: str) -> Tensor:
        if (
            not target.is_contiguous()
            or target.nbytes != target.untyped_storage().nbytes()
            or not (self.varies(target) or _storage_key(target) in self._accumulators)
        ):
            raise ValueError(
                f"a plan cannot hold {name} on a constant or part of a tensor: do it out of place"
            )
        self._varying[_storage_key(target)] = self._varying[_storage_key(result)][0], target
        return target.copy_(result)


class _Guard(TorchFunctionMode):
    """Reading a tensor's elements past the dispatcher would fix the example's in the plan."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        escapes = ("numpy", "tolist", "data_ptr", "__array__", "__dlpack__")
        if getattr(func, "__name__", "") in escapes and self._recorder.varies(args[0]):
            raise ValueError(
                "a plan cannot read the elements of a tensor that varies, nor make a graph of "
                "them: make the Graph first, and pass that"
            )
        return func(*args, **kwargs or {})


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:
        parameters = {}.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"input {i}" for i in range(len(names), count)]


def _named_outputs(result: Any) -> Mapping[str, Tensor]:
    if isinstance(result, Tensor):
        return {"out": result}
    named = (
        {f"out {i}": t for i, t in enumerate(result)}
        if isinstance(result, tuple | list)
        else result
    )
    if not (
        isinstance(named, Mapping) and named and all(isinstance(t, Tensor) for t in named.values())
    ):
        got = type(result).__name__
        raise TypeError(f"the function must return a tensor, or a tuple or dict of them, got {got}")
    return named


def compile(
    function: Callable[..., Any],
    *args: Any,
    streams: int | None = None,
    tasks_per_stream: int | None = None,
) -> Plan:
    """Runs `function(*args)` once, and makes a plan of what it did.

    A plan repeats those operator calls on new inputs, without the function's Python code and
    without gradients. The arguments that are tensors become its inputs, in order. All else is fixed
    as it is now: graphs, parameters, sizes and branches. The plan runs on the device of its inputs.

    A plan can hold every edgewise operator, any view, and any operation that does not depend on the
    inputs. Of PyTorch's other operations it holds common ones, such as arithmetic, linear layers
    and activations.

    Args:
        function: A function or an `nn.Module`. It must return a tensor, or a tuple or dict of them.
            Call `eval()` first on a module that has dropout or batch norm.
        *args: Its arguments. A tensor is an example, which fixes that input's dtype and shape. It
            needs at least one dimension, and may not be inside a list, tuple or dict.
        streams: The most streams that may run side by side, from 1 to 64. A *stream* is a queue of
            tasks that run in order. The default is 32.
        tasks_per_stream: The most tasks that one stream may hold, at least 3. A longer stream goes
            on in another. By default the limit is the device's own, and the CPU has none.

    Returns:
        The `Plan`.

    Raises:
        ValueError: If the function does what a plan cannot hold. That includes drawing random
            numbers, and reading the elements of a tensor that depends on the inputs.

    Examples:
        >>> g, model = ew.Graph([0, 1, 2], [1, 2, 0]), ew.nn.SAGEConv(16, 8, "mean").eval()
        >>> plan = ew.plan.compile(model, g, torch.zeros(3, 16))
        >>> plan(torch.randn(3, 16)).shape
        torch.Size([3, 8])
    """
    limits, recorder = as_limits(streams, tasks_per_stream), _Recorder()
    devices = {arg.device for arg in args if isinstance(arg, Tensor)} or {torch.device("cpu")}
    if len(devices) > 1:
        raise ValueError(f"the inputs must be on one device, got {sorted(map(str, devices))}")
    place = place_for(device := devices.pop())
    with torch.inference_mode(False), torch.no_grad():
        names = _argument_names(function, len(args))
        given = []
        for name, arg in zip(names, args, strict=True):
            if isinstance(arg, tuple | list | dict) and any(
                isinstance(t, Tensor) for t in tree_leaves(arg)
            ):
                raise TypeError(
                    f"{name} holds tensors, which must be arguments of their own to be inputs"
                )
            given.append(recorder.add_input(name, arg) if isinstance(arg, Tensor) else arg)
        with _Guard(recorder), recorder:
            result = function(*given)
        for name, tensor in _named_outputs(result).items():
            _C.plan_add_output(recorder.handle, str(name), recorder.view_of(tensor))
    _C.plan_compile(recorder.handle, limits, place)
    return Plan(recorder.handle, device)
