"""Migrate and check every operator under a folder, and count the reasons for refusal."""

import argparse
import gc
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from edgewise.migrate import _check, _outline, _project, _source
from edgewise.migrate._definition import Definition
from edgewise.migrate._locate import Located, locate
from edgewise.migrate._operator import Operator
from edgewise.migrate._source import Refusal
from edgewise.migrate._tree import Repository, walk

CONVERTED, DIFFERS, CRASHED = "converted", "converted, but fails --check", "crashed"


def operators(top: Path, repository: Repository) -> Iterator[tuple[Path, Located | Refusal]]:
    hosts = {parent for path in walk(top) for parent in path.parents if parent.name == "op_host"}
    for folder in sorted(host.parent for host in hosts):
        try:
            found = locate(folder, None, repository)
        except Refusal as refusal:
            yield folder, refusal
        else:
            yield from ((folder, located) for located in found if located.folder == folder)


def attempt(located: Located | Refusal, repository: Repository) -> tuple[str, str]:
    """The kind of outcome, and its message."""
    try:
        if isinstance(located, Refusal):
            raise located
        operator = Operator(Definition(located, None), repository)
        with tempfile.TemporaryDirectory() as out:
            _project.write(_project.project(operator), Path(out))
            return CONVERTED, _check.check(operator, Path(out))
    except Refusal as refusal:
        return refusal.reason, str(refusal)
    except _check.Difference as difference:
        return DIFFERS, str(difference)
    except Exception:
        return CRASHED, traceback.format_exc()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("top", type=Path, help="a checkout of operators, or a folder in one")
    parser.add_argument("--opbase", type=Path, help="as for edgewise migrate")
    args = parser.parse_args()
    gc.disable()  # millions of tokens stay alive, and walking them finds nothing to free
    top = args.top.resolve()
    repository = Repository.around(top, args.opbase)
    counts: Counter[str] = Counter()
    for folder, located in operators(top, repository):
        start = time.process_time()
        kind, message = attempt(located, repository)
        counts[kind] += 1
        seconds = time.process_time() - start
        print(
            folder.relative_to(top), f"{seconds:.1f} s", kind, repr(message), sep="\t", flush=True
        )
        if counts.total() % 50 == 0:  # one run of the command never needs to forget a file
            _source._parsed.cache_clear()
            _outline.outline.cache_clear()
            gc.collect()
    for kind, count in counts.most_common():
        print(f"{count:5} {count / counts.total():6.1%}  {kind}")
    return int(counts[DIFFERS] + counts[CRASHED] > 0)


if __name__ == "__main__":
    sys.exit(main())
