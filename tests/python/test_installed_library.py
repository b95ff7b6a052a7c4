"""The C library as a stranger gets it: installed, and then found by CMake or pkg-config."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import edgewise as ew

EXAMPLE = Path(__file__).parents[2] / "examples" / "attention.c"
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(user C)
find_package(edgewise 0.1 REQUIRED)
foreach(library edgewise edgewise_static)
  add_executable(with_${library} ${EXAMPLE})
  target_link_libraries(with_${library} PRIVATE edgewise::${library})
endforeach()
"""


def run(*command, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if not shutil.which(command[0], path=path):
        pytest.skip(f"needs {command[0]}")
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PATH": path} | variables
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(c_library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", c_library, "--component", "library", "--prefix", folder)
    return folder


def test_find_package(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    run(
        "cmake",
        "-S",
        tmp_path,
        "-B",
        tmp_path,
        f"-DCMAKE_PREFIX_PATH={prefix}",
        f"-DEXAMPLE={EXAMPLE}",
    )
    run("cmake", "--build", tmp_path)
    for program in ("with_edgewise", "with_edgewise_static"):
        assert "node 2: sum 3.00" in run(tmp_path / program)


def test_pkg_config(prefix, tmp_path):
    (description,) = prefix.rglob("edgewise.pc")
    flags = run(
        "pkg-config", "--cflags", "--libs", "edgewise", PKG_CONFIG_PATH=str(description.parent)
    )
    run("cc", EXAMPLE, *flags.split(), "-o", tmp_path / "program")
    assert "node 2: sum 3.00" in run(
        tmp_path / "program", LD_LIBRARY_PATH=str(description.parents[1])
    )


def test_each_header_compiles_alone_as_cpp(prefix):
    headers = sorted((prefix / "include/edgewise").iterdir())
    assert len(headers) > 5
    run(
        "c++",
        "-std=c++11",
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
        "-fsyntax-only",
        "-I",
        prefix / "include",
        "-x",
        "c++",
        *headers,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "bool"])
def test_the_example_predicts_from_numpys_usual_types(dtype, c_library, tmp_path):
    classes = torch.tensor([7, 8, 9])
    ew.plan.compile(lambda x: (x.relu(), classes), torch.zeros(2, 3)).save(tmp_path / "m.plan")
    np.save(tmp_path / "x.npy", np.array([[0, 0, 5], [0, 3, 0]], dtype))
    program = c_library / "tests/c/example_predict"
    assert run(program, tmp_path / "m.plan", tmp_path / "x.npy").split() == ["9", "8"]
