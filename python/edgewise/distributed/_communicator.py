"""The ranks of a job, and what they do together. With no process group there is one rank."""

from __future__ import annotations

import contextlib
import datetime
import importlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from edgewise.sampling._tables import Array

_T = TypeVar("_T")

BACKENDS = {"cpu": "gloo", "cuda": "nccl", "npu": "hccl"}
TIMEOUT_SECONDS = 300

# Gloo's failures are plain RuntimeErrors, which only their words tell from the model's own.
_TRANSPORT_WORDS = re.compile(r"gloo|[nh]ccl|pair closure|connection (closed|reset)", re.IGNORECASE)


@contextlib.contextmanager
def in_contact() -> Iterator[None]:
    """Turns the transport's errors into a ConnectionError that says what they mean."""
    try:
        yield
    except RuntimeError as error:
        rank = dist.get_rank() if _world() else os.environ.get("RANK")
        if rank is None or not (
            isinstance(error, dist.DistError) or _TRANSPORT_WORDS.search(str(error))
        ):
            raise
        cause = re.sub(r"\[[^]]*\.(cc|cpp|h):\d+\] ", "", str(error).splitlines()[0])
        raise ConnectionError(
            f"rank {rank} lost contact with another rank, which has ended, is stuck or cannot be "
            f"reached ({cause.split('. ')[0]})"
        ) from error


class _Worker(ThreadPoolExecutor):
    """Loaders talk on a group of their own, from this one thread, which takes its jobs in turn. So
    their messages keep one order on all ranks, whatever the model is sending meanwhile."""

    def __init__(self) -> None:
        super().__init__(1, "edgewise-loader")
        self._failure: BaseException | None = None

    def submit(self, job: Callable[..., _T], /, *args: Any, **named: Any) -> Future[_T]:
        def run() -> _T:
            # A job that broke off has left this rank out of step: the next one's messages would
            # be taken for the rest of its own.
            if self._failure:
                raise self._failure
            try:
                return job(*args, **named)
            except BaseException as error:
                self._failure = error
                raise

        return super().submit(run)


class Communicator:
    """Every rank must make the same calls in the same order."""

    def __init__(self, timeout: datetime.timedelta | None = None, *, alone: bool = False) -> None:
        self.world = None if alone else _world()
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if self.world else (0, 1)
        self.worker = _Worker() if self.size > 1 else ThreadPoolExecutor(1, "edgewise-loader")
        self.received = 0  # bytes that `swap` has had from other ranks
        self._loaders: Any = None
        self._host: Any = None  # the world's own group, unless that is on devices
        if self.size > 1:
            with in_contact():
                self._loaders = dist.new_group(backend="gloo", timeout=timeout)
                if dist.get_backend() != "gloo":
                    self._host = dist.new_group(backend="gloo", timeout=timeout)

    def gather(self, value: _T) -> list[_T]:
        values = [value] * self.size
        if self.size > 1:
            with in_contact():
                dist.all_gather_object(values, value, self._host)
        return values

    def sum(self, values: Tensor) -> Tensor:
        """Of a tensor on the CPU, in place."""
        if self.size > 1:
            with in_contact():
                dist.all_reduce(values, group=self._host)
        return values

    def meet(self) -> None:
        """Between queueing an exchange on devices and waiting for it. A rank that is lost then
        shows here, as an error, and not later, when the device's watchdog ends the process."""
        if self._host is not None:
            self.sum(torch.zeros(1, device="cpu"))

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Around checks that each rank makes alone: if one fails, all raise its error."""
        failure: OSError | ValueError | TypeError | None = None
        try:
            yield
        except (OSError, ValueError, TypeError) as error:
            if self.size == 1:
                raise
            failure = error
        failures = self.gather(failure)
        for rank, found in enumerate(failures):
            if found is not None:
                everywhere = all(str(other) == str(found) for other in failures)
                kind = next(k for k in (OSError, TypeError, ValueError) if isinstance(found, k))
                raise kind(str(found) if everywhere else f"rank {rank}: {found}") from failure

    def agree(self, settings: Mapping[str, Any]) -> None:
        """Ranks that differ in these would wait for each other, or mix up their data."""
        first, *others = self.gather(settings)
        for rank, theirs in enumerate(others, 1):
            for name in first:
                if theirs[name] != first[name]:
                    raise ValueError(
                        f"{name} must be the same on every rank, got {first[name]} on rank 0 and "
                        f"{theirs[name]} on rank {rank}"
                    )

    def swap(self, rows: Array, sent: Sequence[int], expected: Sequence[int]) -> Array:
        """All-to-all, from the worker only: rank r gets the next sent[r] of the rows."""
        if self.size == 1:
            return rows
        arrived = np.empty((sum(expected), *rows.shape[1:]), rows.dtype)
        width = rows.itemsize * int(np.prod(rows.shape[1:]))
        with in_contact():
            dist.all_to_all_single(
                torch.from_numpy(arrived.reshape(-1).view(np.uint8)),
                torch.from_numpy(rows.reshape(-1).view(np.uint8)),
                [count * width for count in expected],
                [count * width for count in sent],
                self._loaders,
            )
        self.received += arrived.nbytes - expected[self.rank] * width
        return arrived

    def ask(self, rows: Array, sent: Sequence[int]) -> tuple[Array, list[int]]:
        """The same where no rank knows how much is coming. Also gives how much came from each."""
        ones = [1] * self.size
        expected: list[int] = self.swap(np.array(sent, np.int64), ones, ones).tolist()
        return self.swap(rows, sent, expected), expected

    def disband(self) -> None:
        """Closes the groups now, though a loader or a task may still hold the comm."""
        # Closing a gloo group joins its threads, which may need the GIL to free their last
        # message. Older PyTorch releases the GIL for that only if the backend's own Python object
        # is the last reference; otherwise both sides wait for ever.
        backends = [
            group._get_backend(torch.device("cpu"))
            for group in (self.world, self._loaders, self._host)
            if group is not None and "gloo" in dist.get_backend(group)
        ]
        self.world = self._loaders = self._host = None
        dist.destroy_process_group()
        backends.clear()


def _world() -> Any:
    return dist.group.WORLD if dist.is_available() and dist.is_initialized() else None


_current: Communicator | None = None


def current(timeout: datetime.timedelta | None = None) -> Communicator:
    global _current
    if _current is None or _current.world is not _world():
        _current = Communicator(timeout)
    return _current


def device_of(kind: str) -> torch.device:
    """This process's device of that kind, made the current one."""
    if kind not in BACKENDS:
        raise ValueError(f"device must be one of {', '.join(BACKENDS)}, got {kind!r}")
    if kind == "cpu":
        return torch.device("cpu")
    if kind == "npu":
        try:
            importlib.import_module("torch_npu")
        except ImportError:
            raise ImportError("device npu needs torch_npu: pip install torch-npu") from None
    module, index = getattr(torch, kind), int(os.environ.get("LOCAL_RANK", 0))
    if index >= module.device_count():
        raise ValueError(f"there is no device {kind}:{index}: PyTorch sees {module.device_count()}")
    module.set_device(index)
    return torch.device(kind, index)


def init(device: str = "cpu", timeout: float = TIMEOUT_SECONDS) -> torch.device:
    """Joins the job that torchrun started.

    Each process of the job is called a *rank*. Every rank calls this before the rest of
    `ew.distributed`, unless you make a process group yourself. Outside a job, the process is the
    only rank.

    Args:
        device: The kind of device to train on: `"cpu"`, `"cuda"` or `"npu"`. The ranks then talk by
            gloo, nccl or hccl respectively.
        timeout: How many seconds a rank waits for another, before it raises `ConnectionError`. If
            it waits in nccl or hccl, outside any loader, PyTorch instead ends the process after
            twice that time.

    Returns:
        This rank's device. A GPU or NPU is chosen by torchrun's `LOCAL_RANK`, and becomes the
        current one.

    Examples:
        >>> device = ew.distributed.init("cpu", timeout=60)  # doctest: +SKIP
        >>> model = ew.nn.SAGEConv(8, 4, "mean").to(device)  # doctest: +SKIP
    """
    own, limit = device_of(device), datetime.timedelta(seconds=timeout)
    if timeout <= 0:
        raise ValueError(f"timeout must be positive, got {timeout}")
    # Some schedulers set a world size of 1 for any job, with no address to meet at.
    launched = os.environ.get("WORLD_SIZE", "1") != "1" or {"RANK", "MASTER_ADDR"} <= {*os.environ}
    if launched and "WORLD_SIZE" in os.environ and _world() is None:
        with in_contact():
            # nccl and hccl end the process when they time out, so gloo must notice first.
            dist.init_process_group(BACKENDS[device], timeout=limit * (1 if device == "cpu" else 2))
    current(limit)
    return own


def leave() -> None:
    """Ends this process's share of the job that `init` joined.

    Every process calls this. It waits until its own loaders are idle and all the others have come
    here. Then it closes the process group. Outside a job it does nothing.

    Examples:
        >>> device = ew.distributed.init()  # doctest: +SKIP
        >>> ew.distributed.leave()  # doctest: +SKIP
    """
    global _current
    if _current is not None and _current.world is not None:
        _current.worker.shutdown()
        _current.gather(None)
        comm, _current = _current, None
        comm.disband()
