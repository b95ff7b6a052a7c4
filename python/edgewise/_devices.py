"""All that edgewise asks PyTorch about a GPU or an NPU: its number, stream and memory."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from edgewise import _C


@contextlib.contextmanager
def ordinary() -> Iterator[None]:
    """For making tensors that a graph keeps, and that so outlive whatever mode is on now."""
    with _disable_current_modes(), torch._C._DisableFuncTorch(), torch.inference_mode(False):
        yield


class Adapter:
    """One type of device, whose module is such as `torch.cuda`."""

    def __init__(self, backend: str, module: str) -> None:
        self.backend, self._module = backend, module

    def index(self, device: torch.device) -> int:
        return (
            getattr(torch, self._module).current_device() if device.index is None else device.index
        )

    def current_stream(self, index: int) -> Any:
        return getattr(torch, self._module).current_stream(index)

    def stream_handle(self, index: int) -> int:
        """Asked anew for every call: that is also what makes torch_npu send its own queued work."""
        return int(getattr(self.current_stream(index), f"{self._module}_stream"))

    def strided(self, tensor: Tensor) -> Tensor:
        """With its elements where its strides say."""
        return tensor

    def is_capturing(self) -> bool:
        return bool(getattr(getattr(torch, self._module), "is_current_stream_capturing", bool)())

    def empty(self, size: int, index: int) -> Tensor:
        return torch.empty(size, dtype=torch.uint8, device=torch.device(self._module, index))

    def share(self, buffer: Tensor, index: int) -> None:
        buffer.record_stream(self.current_stream(index))


class NpuAdapter(Adapter):
    # ACL's NCHW, NHWC, ND and NCDHW, in which a tensor's strides tell the truth.
    _BASE_FORMATS, _ND = (0, 1, 2, 30), 2

    def strided(self, tensor: Tensor) -> Tensor:
        """torch_npu keeps some in blocks (NZ, 5HD), and still gives them ordinary strides."""
        if torch.ops.npu.get_npu_format(tensor) in self._BASE_FORMATS:
            return tensor
        return torch.ops.npu.npu_format_cast(tensor, self._ND)  # type: ignore[no-any-return]


ADAPTERS = {"cuda": Adapter("cuda", "cuda"), "npu": NpuAdapter("ascend", "npu")}


def load_torchs_nvrtc() -> None:
    """It suits the cards that this PyTorch does. The library takes whichever the process has."""
    major = (torch.version.cuda or "").partition(".")[0]
    if not major or os.environ.get("EDGEWISE_NVRTC"):
        return
    # Those of CUDA 11 all end in 11.2.
    for root in [Path(torch.__file__).parents[1], *map(Path, sys.path)]:
        for folder in root.glob("nvidia/*/lib"):
            for compiler in folder.glob(f"libnvrtc.so.{major}*"):
                with contextlib.suppress(OSError):
                    for part in [*folder.glob(f"libnvrtc-builtins.so.{major}*"), compiler]:
                        ctypes.CDLL(str(part))
                    return


class Device:
    """A device that has opened and passed its check. The library calls the last four methods."""

    def __init__(self, adapter: Adapter, index: int) -> None:
        self._adapter, self._index = adapter, index
        self._buffers: dict[int, Tensor] = {}
        if adapter.backend == "cuda":
            load_torchs_nvrtc()
        self._native = _C.device_open(f"{adapter.backend}:{index}", self)
        with ordinary():
            _C.device_call("self_test", self.place())

    def place(self, graph: object = None) -> tuple[object, object]:
        return self._native, graph

    def ids_at(self, address: int, count: int) -> Tensor:
        """One of a graph's own arrays."""
        buffer = self._buffers[address]
        ids = torch.empty(0, dtype=torch.int32, device=buffer.device)
        return ids.set_(buffer.untyped_storage(), 0, (count,), (1,))

    def stream(self) -> int:
        """Asked once a call's outputs exist. Making them may have queued a fill in torch_npu."""
        return self._adapter.stream_handle(self._index)

    def allocate(self, size: int, stream: int) -> int:
        buffer = self._adapter.empty(size, self._index)
        self.stream()
        self._buffers[buffer.data_ptr()] = buffer
        return buffer.data_ptr()

    def release(self, address: int, stream: int) -> None:
        self._buffers.pop(address, None)

    def share(self, address: int, stream: int) -> None:
        self._adapter.share(self._buffers[address], self._index)


# A device, or why it is not used.
_opened: dict[tuple[str, int], Device | str] = {}
_announced: set[str] = set()


def _open(device: torch.device) -> Device | str:
    adapter = ADAPTERS.get(device.type)
    if adapter is None or (device.type == "cuda" and torch.version.hip):
        return f"edgewise has no kernels for {device.type} tensors"
    key = device.type, adapter.index(device)
    if key not in _opened:
        try:
            _opened[key] = Device(adapter, key[1])
        except torch.cuda.OutOfMemoryError:
            raise
        except RuntimeError as error:
            _opened[key] = f"edgewise cannot use its kernels for {device.type} tensors ({error})"
    return _opened[key]


def find(device: torch.device) -> Device | None:
    """None for the CPU, and for a device on which the kernels cannot be used."""
    if device.type not in ADAPTERS:
        return None
    found = _open(device)
    return None if isinstance(found, str) else found


def with_index(device: torch.device) -> torch.device:
    """As a tensor that is sent there has it: "cuda" means the card that is current now."""
    if device.type == "cpu" or device.type not in ADAPTERS:
        return device
    return torch.device(device.type, ADAPTERS[device.type].index(device))


def is_capturing(device: torch.device) -> bool:
    return device.type in ADAPTERS and ADAPTERS[device.type].is_capturing()


def strided(tensors: Any) -> Any:
    """A tensor, or a sequence of tensors, Nones and such sequences, as C can read them."""
    if isinstance(tensors, Tensor):
        adapter = ADAPTERS.get(tensors.device.type)
        return adapter.strided(tensors) if adapter else tensors
    return tensors and type(tensors)(map(strided, tensors))


def place_of(device: torch.device, graph: object) -> object:
    """What the extension takes for a graph's handle, or for None, with tensors on `device`."""
    found = find(device)
    return graph if found is None else found.place(graph)


def must_decompose(device_type: str, index: int | None) -> bool:
    """Whether an operator on this device has to do without the kernels, which is then announced."""
    if device_type in ("cpu", "meta") and device_type not in ADAPTERS:
        return False
    found = _open(torch.device(device_type if index is None else f"{device_type}:{index}"))
    if isinstance(found, str):
        announce_fallback(found)
    return isinstance(found, str)


# As torch.compiler.assume_constant_result, which would import all of Dynamo: it runs while tracing.
must_decompose._dynamo_marked_constant = True  # type: ignore[attr-defined]


def announce_fallback(reason: str) -> None:
    if os.environ.get("EDGEWISE_STRICT", "0") not in ("", "0"):
        raise RuntimeError(f"{reason}, and EDGEWISE_STRICT forbids using PyTorch's operations")
    if reason not in _announced:
        _announced.add(reason)
        warnings.warn(
            f"{reason}, and is using PyTorch's operations: slower, and with a row of memory for "
            "each edge",
            RuntimeWarning,
            stacklevel=6,
        )
