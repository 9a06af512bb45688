import os
import signal
import sys
from pathlib import Path

import pytest
from support import HAS_GPU

import lfrt

pytest.register_assert_rewrite("support.scans")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # read when a kernel's module is imported


@pytest.fixture(autouse=True)
def auto_means_cpu(monkeypatch, tmp_path):
    """Tests choose a GPU by name, and never touch the user's engine cache."""
    monkeypatch.setattr("lfrt.runtime.backends.has_driver", lambda: False)
    monkeypatch.setattr("lfrt.runtime.tensorrt.engines.cache_folder", lambda: tmp_path / "cache")


@pytest.fixture(scope="session")
def real_data():
    """Real light fields, which may not be redistributed."""
    folder = Path(os.environ.get("LFRT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set LFRT_TEST_DATA to a folder of real light fields")
    return folder


@pytest.fixture(scope="session")
def default_model():
    return lfrt.load(backend="cpu")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process. Returns its stdout, or its error message if `fails`."""
    from lfrt.cli import main

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["lfrt", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        assert bool(ended.value.code) == fails, ended.value.code
        return str(ended.value.code) if fails else capsys.readouterr().out

    return run
