"""These tests run on the machine's GPU if it has one, and otherwise on the emulated driver."""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support import HAS_GPU

from lfrt.errors import LfrtError
from lfrt.runtime.tensorrt import engines
from lfrt.runtime.tensorrt.library import Library, library


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """The emulated driver, or None on a real GPU."""
    pytest.importorskip("cuda.bindings")
    if HAS_GPU:
        return None
    from support.emulated_driver import EmulatedDriver

    return EmulatedDriver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(autouse=True)
def sound_driver(driver):
    yield
    if driver:
        faults, driver.faults, driver.refused = driver.faults, [], {}
        if faults:
            raise faults[0]
        assert driver.context_depth == 0


@pytest.fixture
def emulated(driver):
    return driver or pytest.skip("needs the emulated driver, to see or to fail its calls")


@pytest.fixture
def real_gpu(driver):
    if driver:
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def bindings(driver, tmp_path_factory):
    """Loads TensorRT's real bindings, by major version, in front of the stand-in."""
    from support.emulated_tensorrt import EmulatedTensorRt, load_bindings

    @cache
    def load(major):
        installed = Path(sys.prefix) / {10: "jetpack6", 11: "tensorrt11"}[major]
        if not installed.is_dir():
            pytest.skip("`make test` installs TensorRT's bindings")
        return EmulatedTensorRt(load_bindings(installed, major, tmp_path_factory.mktemp("tensorrt")), driver)

    return load


@pytest.fixture
def installed_tensorrt():
    try:
        return library()
    except LfrtError as error:
        pytest.skip(str(error))


@pytest.fixture
def tensorrt(request, driver, monkeypatch):
    """Without a GPU: 11.x, or 10.3 in the run that has JetPack 6's NumPy and cuda-bindings."""
    if not driver:
        return request.getfixturevalue("installed_tensorrt")
    emulated_library = Library(request.getfixturevalue("bindings")(10 if np.__version__ < "2" else 11))
    monkeypatch.setattr(engines, "library", lambda: emulated_library)
    return emulated_library
