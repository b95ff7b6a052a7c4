"""Counts the machine code in the loops of the hot GPU kernels. It needs nvdisasm, and no card."""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

FAMILIES = ("spmm", "attend", "by_destination", "by_source")
ATTENTION = ("GAT", "GATv2", "dot")
RUN = 4  # EW_GPU_RUN: the edges in one turn of a float32 kernel's loop
_LINE = re.compile(r"^(\.L_x_\d+):|^\s+/\*\w{4}\*/\s+\{?\s*(.*?)\s*[;}]", re.MULTILINE)


def edge_loop(cubin: Path) -> list[str]:
    """The innermost loop with the most loads."""
    listing = subprocess.check_output(["nvdisasm", "-c", cubin], text=True)
    code: list[str] = []
    labels: dict[str, int] = {}
    loops = []
    for label, instruction in _LINE.findall(listing):
        if label:
            labels[label] = len(code)
            continue
        code.append(instruction)
        if (jump := re.search(r"BRA.*(\.L_x_\d+)", instruction)) and jump[1] in labels:
            loops.append((labels[jump[1]], len(code)))
    inner = [(a, b) for a, b in loops if not any(a < c and d < b for c, d in loops)]
    return max((code[a:b] for a, b in inner), key=lambda loop: sum("LDG" in i for i in loop))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder with the tests")
    parser.add_argument("--targets", nargs="+", default=["sm_61", "sm_90"])
    args = parser.parse_args()
    print("| Card | Kernel | Bytes a load | Instructions an edge | Loads an edge | Branches |")
    print("|---" * 6 + "|")
    for target in args.targets:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.check_output([args.build / "tests/cuda/test_nvrtc", target, folder])
            seen = set()
            for cubin in sorted(Path(folder).iterdir()):
                family, _, variant = cubin.name.partition(":")
                if family not in FAMILIES:
                    continue
                dtype, vec, _, _, _, op, reduce = (int(n, 16) for n in variant.split(".")[:7])
                name = f"{family}, {'sum' if family == 'spmm' else ATTENTION[op]}"
                if dtype or (family == "spmm" and (op or reduce)) or (name, vec) in seen:
                    continue
                seen.add((name, vec))
                loop = edge_loop(cubin)
                loads, branches = (sum(word in i for i in loop) for word in ("LDG", "BRA"))
                # The compiler unrolls SpMM's loop further. Each of its edges has one wide load.
                wide = sum(bool(re.search(r"LDG\S*\.(64|128)", i)) for i in loop)
                edges = wide if family == "spmm" else RUN
                cells = target, name, 4 * vec, round(len(loop) / edges), loads / edges, branches - 1
                print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
