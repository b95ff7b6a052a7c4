"""The limits that a reader checks before it allocates."""

import os

from edgewise._arrays import MAX_COUNT

# Both layouts, the degrees, and the 64-bit copies that are made on the way.
_BYTES_PER_NODE, _BYTES_PER_EDGE = 48, 48


def memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_fits(what: str, size: int) -> None:
    if size > memory():
        raise ValueError(
            f"{what} would take {size / 2**30:,.0f} GiB, "
            f"and this machine has {memory() / 2**30:,.0f} GiB of memory"
        )


def check_counts(where: str, nodes: int, edges: int = 0) -> None:
    for count, things in ((nodes, "nodes"), (edges, "edges")):
        if not 0 <= count <= MAX_COUNT:
            raise ValueError(
                f"{where} claims {count:,} {things}, and a graph has from 0 to {MAX_COUNT:,}"
            )
    size = nodes * _BYTES_PER_NODE + edges * _BYTES_PER_EDGE
    check_fits(f"{where} claims {nodes:,} nodes and {edges:,} edges, which", size)
