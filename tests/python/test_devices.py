"""The PyTorch adapter and `edgewise info`, on the fake CUDA driver, in processes of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCENES = Path(__file__).parent / "fake_cuda.py"


@pytest.fixture
def run(c_library, tmp_path):
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")

    def run(*command, **variables):
        fake = str(c_library / "tests/cuda/libfake_cuda.so")
        settings = dict.fromkeys(("EDGEWISE_CUDA", "EDGEWISE_NVRTC", "EDGEWISE_CUBLAS"), fake)
        settings |= {"EDGEWISE_CACHE": str(tmp_path), "EDGEWISE_OPENCL": "absent", **variables}
        return subprocess.run(
            [sys.executable, *command], capture_output=True, text=True, env=os.environ | settings
        )

    return run


@pytest.mark.parametrize(
    "scene", ["operators", "fused", "mini_batches", "derived", "scatters", "plans", "mismatch"]
)
def test_on_a_card_that_is_not_the_current_one(run, scene):
    result = run(SCENES, scene)
    assert (result.returncode, result.stdout) == (0, "passed\n"), result.stderr


def test_info_lists_cards_and_why_others_are_absent(run):
    printed = run("-m", "edgewise", "info", FAKE_CUDA_CARDS="61 86", FAKE_NVRTC="13").stdout
    assert "cuda:0: not usable: Fake 61 (sm_61): NVRTC 13.0 compiles for sm_75 and later" in printed
    assert "cuda:1: Fake 86 (sm_86)\n  CUDA 12.6 driver, NVRTC 13.0\n" in printed
    assert "opencl: none: absent cannot be loaded" in printed
    assert (
        printed.count("  gat_attention_backward    native      native      native      native") == 2
    )


def test_info_checks_what_there_is(run):
    result = run("-m", "edgewise", "info", "--check", FAKE_CUDA_CARDS="")
    assert result.returncode == 0
    assert "cases agree with the reference" in result.stdout
    assert "cuda: none: cuInit failed with CUDA_ERROR_NO_DEVICE" in result.stdout


def test_info_answers_for_a_card_that_is_not_there(run):
    printed = run(
        "-m",
        "edgewise",
        "info",
        "--target",
        "sm_61",
        EDGEWISE_CUDA="absent",
        EDGEWISE_CUBLAS="absent",
    ).stdout
    assert "49152 bytes of shared memory; float64; no fast float16 arithmetic" in printed
    assert "  linear                    refused" in printed
    assert "linear needs cuBLAS" in printed
    assert "older than Pascal" in run("-m", "edgewise", "info", "--target", "sm_52").stderr
