"""Runs clang-tidy on every C file of a build, the kernels in two variants rather than all twelve.

Between them the two variants take both branches on the dtype, and both kinds of vector header.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

VARIANTS = ("avx2_bf16", "neon_bf16", "portable_f64")
# One flag is GCC's alone, and the other would hide the assertions from the analyser.
LEFT_OUT = r" (-mstringop-strategy=\S+|-DNDEBUG)"
# Its shallow mode's budget of paths for a function, which is a third of the usual one.
ANALYSER_BUDGET = [
    f"--extra-arg={word}" for word in ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=75000")
]
# For the Ascend kernels and their emulator, whose names and mixed integer types are the vendor's.
# The analyser would take minutes on them.
NOT_FOR_CPP = (
    "-bugprone-reserved-identifier,-bugprone-narrowing-conversions,-misc-no-recursion,"
    "-bugprone-implicit-widening-of-multiplication-result,"
    "-misc-non-private-member-variables-in-classes,-clang-analyzer-*"
)


def tidy(entry: dict[str, str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        for_clang = entry | {"command": re.sub(LEFT_OUT, "", entry["command"])}
        Path(folder, "compile_commands.json").write_text(json.dumps([for_clang]))
        command = ["clang-tidy", "--quiet", *ANALYSER_BUDGET, "-p", folder, entry["file"]]
        if entry["file"].endswith(".cpp"):
            command.append(f"--checks={NOT_FOR_CPP}")
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout or result.stderr)
    return result.returncode == 0


def main(build: str) -> int:
    entries = [
        entry
        for entry in json.loads(Path(build, "compile_commands.json").read_text())
        if "EW_VARIANT=" not in entry["command"]
        or any(f"EW_VARIANT={variant} " in entry["command"] for variant in VARIANTS)
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(tidy, entries))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
