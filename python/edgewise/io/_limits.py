"""The limits that a reader checks before it allocates."""

import contextlib
import os
import resource
from collections.abc import Callable
from pathlib import Path

from edgewise._arrays import MAX_COUNT

# Both layouts, the degrees, and the 64-bit copies that are made on the way.
_BYTES_PER_NODE, _BYTES_PER_EDGE = 48, 48
# The most that reading has been measured to take for each character: see bench/reading.py.
BYTES_PER_CHARACTER = 9
BYTES_PER_NAME = 256  # more, for each row of a node table


def memory() -> int:
    """The machine's, or less if this process or its container has a limit."""
    page = os.sysconf("SC_PAGE_SIZE")
    limits, mapped = [os.sysconf("SC_PHYS_PAGES") * page], [0] * 7
    with contextlib.suppress(OSError):
        mapped = [int(pages) * page for pages in Path("/proc/self/statm").read_text().split()]
    for kind, used in ((resource.RLIMIT_AS, mapped[0]), (resource.RLIMIT_DATA, mapped[5])):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(max(limit - used + mapped[1], 0))
    group = Path("/")
    with contextlib.suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())
    files = [f"{folder}/memory.max" for folder in (group, *group.parents)]
    for file in (*files, "/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # no such group, or no limit
            limits.append(int(Path(f"/sys/fs/cgroup{file}").read_text()))
    return min(limits)


def check_fits(what: str, size: int, limit: int | None = None) -> None:
    if size > 2**20 and size > (most := limit or memory()):
        raise ValueError(
            f"{what} would take {size / 2**30:,.1f} GiB, "
            f"and this process may have {most / 2**30:,.1f} GiB of memory"
        )


def text_guard() -> Callable[[int], None]:
    """Takes how much of a file has been read so far."""
    what, limit = "save the graph as an .npz: reading this file", memory()
    return lambda size: check_fits(what, size * BYTES_PER_CHARACTER, limit)


def check_counts(where: str, nodes: int, edges: int = 0) -> None:
    for count, things in ((nodes, "nodes"), (edges, "edges")):
        if not 0 <= count <= MAX_COUNT:
            raise ValueError(
                f"{where} claims {count:,} {things}, and a graph has from 0 to {MAX_COUNT:,}"
            )
    size = nodes * _BYTES_PER_NODE + edges * _BYTES_PER_EDGE
    check_fits(f"{where} claims {nodes:,} nodes and {edges:,} edges, which", size)
