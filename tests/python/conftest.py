import os
from pathlib import Path

import hypothesis
import pytest
import torch

from edgewise import _C, _devices
from edgewise.fusion import _costs
from edgewise.ops import _routes

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on ids, and the bytes of an archive hold the time that it was made."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=[*_C.backends(), "decomposed"])
def backend(request, monkeypatch):
    """Each back end here, and the decomposition that a device with no back end gets."""
    if request.param == "decomposed":
        monkeypatch.setattr(_C, "route", lambda *call: _routes.DISPATCHER)
        monkeypatch.setattr(_devices, "must_decompose", lambda *device: True)
    else:
        _C.set_backend(request.param)
    yield request.param
    _C.set_backend("cpu")


@pytest.fixture
def fuse_everything(monkeypatch):
    """Gathers that are too small to gain are captured too."""
    monkeypatch.setattr(_costs, "fewest_elements", 0)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def c_library():
    """The folder with libedgewise.so: `make test` builds it, and EDGEWISE_BUILD names another."""
    folder = Path(os.environ.get("EDGEWISE_BUILD", Path(__file__).parents[2] / "build" / "release"))
    if not (folder / "libedgewise.so").exists():
        pytest.skip(f"needs libedgewise.so in {folder}")
    return folder


@pytest.fixture
def shared_file():
    def find(name):
        if not (SHARED_DATA / name).exists():
            pytest.skip(f"needs ../shared/data/{name}")
        return SHARED_DATA / name

    return find
