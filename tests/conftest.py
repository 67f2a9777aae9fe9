import os

import pytest

from support import available
from warpband._runtime.backend import BACKENDS


def _usable(name):
    """WARPBAND_TEST_BACKENDS narrows the run, and makes a listed back end's absence a failure."""
    listed = os.environ.get("WARPBAND_TEST_BACKENDS")
    if listed and name not in listed.split(","):
        pytest.skip("not in WARPBAND_TEST_BACKENDS")
    if not listed and name not in available():
        pytest.skip("no usable GPU")
    return name


@pytest.fixture(params=BACKENDS[::-1])
def backend(request):
    """Each back end in turn: the contract holds on all of them."""
    return _usable(request.param)


@pytest.fixture(params=["cpu", "cuda"])
def fast_backend(request):
    """The back ends that are judged against the reference."""
    return _usable(request.param)


@pytest.fixture
def cupy():
    """CuPy, for tests of what only the cuda back end does."""
    _usable("cuda")
    return pytest.importorskip("cupy")
