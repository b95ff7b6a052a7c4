import shutil
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "ascend" / "emulator"))

from toolchain import Toolchain


@pytest.fixture(scope="session")
def toolchain(tmp_path_factory):
    return Toolchain(tmp_path_factory.mktemp("emulator"))


@pytest.fixture
def repo(tmp_path):
    """A copy of our registry-style operators, for a test to change."""
    return Path(shutil.copytree(Path(__file__).parent / "data" / "repo", tmp_path / "repo"))
