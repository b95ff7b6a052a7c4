"""`--check`: whether a migration, ours or one made by hand, still is the operator it came from."""

from pathlib import Path

from edgewise.migrate._check._bodies import check_glue, check_host, check_kernel, check_structs
from edgewise.migrate._check._launches import check_abi, check_guards, check_keys, entries
from edgewise.migrate._check._target import Difference, Target
from edgewise.migrate._operator import Operator

__all__ = ["Difference", "check"]


def check(operator: Operator, folder: Path) -> str:
    """Raises the first Difference, or says what was compared."""
    target = Target(folder, operator)
    target.check_leftovers()
    structs = check_structs(operator, target)
    kernel = check_kernel(operator, target)
    host = check_host(operator, target)
    found = entries(operator, target)
    check_abi(operator, target, found)
    check_guards(operator, target, found)
    check_keys(operator, target, found)
    if target.is_ours:
        check_glue(operator, target)
    counts = {
        "kernel declaration": kernel,
        "host declaration": host,
        "tiling struct": structs,
        "variant": len(operator.kernel.entries),
    }
    return ", ".join(f"{count} {what}{'s' * (count != 1)}" for what, count in counts.items())
