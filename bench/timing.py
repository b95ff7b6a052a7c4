"""One race: results are compared first, then the contenders take turns and their medians count."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from peers import Forms
from works import Call, Work

# A sample is as many calls as fill this time. Rounds go on until the race has had its time.
_SAMPLE_SECONDS = 0.01
_RACE_SECONDS = 0.8
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 31
# Calls of many seconds vary little, and a race of them may stop short of the fewest rounds.
_LONGEST_SECONDS = 8
# A peer this much slower than the best on its first call cannot win, and is not run again.
_HOPELESS = 3


@dataclass
class Result:
    fresh: float  # our seconds, on a graph that has its layouts and nothing more
    reused: float  # and on one that has earned its row order
    peer: str | None
    peer_seconds: float | None
    moved: int


def _now() -> float:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(call: Call, repeats: int = 1) -> float:
    start = _now()
    for _ in range(repeats):
        call()
    return (_now() - start) / repeats


def gpu_peak(call: Call) -> int:
    """The most bytes that a call holds at once."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before


def medians(
    contenders: dict[str, Callable[[], Call]], estimates: dict[str, float]
) -> dict[str, float]:
    """Each contender gives, untimed, the call to time in its next turn."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    rounds, start = 0, time.perf_counter()
    while rounds < _MOST_ROUNDS and time.perf_counter() - start < (
        _LONGEST_SECONDS if rounds < _FEWEST_ROUNDS else _RACE_SECONDS
    ):
        for name, prepare in contenders.items():
            samples[name].append(seconds(prepare(), max(int(_SAMPLE_SECONDS / estimates[name]), 1)))
            estimates[name] = samples[name][-1]
        rounds += 1
    return {name: statistics.median(times) for name, times in samples.items()}


def race_calls(calls: dict[str, Call]) -> str:
    """Each one's time. Ours, named "edgewise...", are held against the fastest of the others."""
    estimates = {name: seconds(call) for name, call in calls.items()}
    times = medians({name: partial(calls.__getitem__, name) for name in calls}, estimates)
    best = min(
        (t for name, t in times.items() if not name.startswith("edgewise")), default=torch.nan
    )
    return "".join(f"\n  {name}: {t * 1e3:.4g} ms, {best / t:.2f}x" for name, t in times.items())


def _as_tuple(result: Any) -> tuple[Tensor, ...]:
    return (result,) if isinstance(result, Tensor) else tuple(result)


def _agree(ours: Tensor, theirs: Tensor) -> bool:
    """In the norm, for peers sum long rows with no care. DGL leaves -inf as an empty row's max."""
    exact = ours.element_size() > 2
    theirs = theirs.reshape(ours.shape).float().nan_to_num(torch.nan, torch.inf, 0)
    return bool((theirs - ours).norm() <= (1e-2 if exact else 0.2) * ours.float().norm())


def race(work: Work, forms: Forms) -> Result:
    graph: Any = forms.reused if work.on_graph else None
    expected, estimates = _as_tuple(work.ours(graph)), {}
    for name, call in work.peers.items():
        start = _now()
        try:
            result = _as_tuple(call())
        except Exception as error:  # each has its own way of refusing a dtype
            print(f"  ({name} cannot: {str(error).strip().splitlines()[0][:70]})")
            continue
        elapsed, arrange = _now() - start, work.reorder.get(name, lambda ours: ours)
        if not all(_agree(arrange(a), b) for a, b in zip(expected, result, strict=True)):
            if expected[0].element_size() > 2:
                raise AssertionError(f"{name} and edgewise disagree")
            print(f"  ({name} loses too much precision in {expected[0].dtype}, and is left out)")
            continue
        del result
        estimates[name] = min(elapsed, seconds(call)) if elapsed < 0.5 else elapsed
    del expected
    best = min(estimates.values(), default=0)
    peers = [name for name, estimate in estimates.items() if estimate <= _HOPELESS * best]

    def on(g: Any) -> Call:
        return lambda: work.ours(g)

    def constant(call: Call) -> Callable[[], Call]:
        return lambda: call

    contenders = {
        "reused": constant(on(graph)),
        **{name: constant(work.peers[name]) for name in peers},
    }
    if work.on_graph:
        contenders["fresh"] = lambda: on(forms.fresh())
    estimates["fresh"] = estimates["reused"] = seconds(on(graph))
    times = medians(contenders, estimates)
    peer = min(peers, key=times.__getitem__, default=None)
    return Result(
        times.get("fresh", times["reused"]),
        times["reused"],
        peer,
        times[peer] if peer else None,
        work.moved,
    )


def copy_bandwidth() -> float:
    """Bytes read plus bytes written each second, between two buffers far larger than the caches."""
    source, target = torch.ones(2, 1 << 26).unbind()
    return 2 * source.nbytes / min(seconds(lambda: target.copy_(source)) for _ in range(5))
