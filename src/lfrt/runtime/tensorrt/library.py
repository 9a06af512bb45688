"""Finds TensorRT, or TensorRT-RTX, and sets it up once for the process."""

import ctypes
import importlib
import importlib.util
import logging
import shlex
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lfrt.errors import LfrtError, first_line
from lfrt.kernels.scan_node import DOMAIN
from lfrt.runtime.tensorrt.plugin import plugin_creator

log = logging.getLogger(__name__)

OLDEST = (10, 3)
_RTX = "tensorrt_rtx"


class Library:
    def __init__(self, module: Any) -> None:
        self.trt, self.is_rtx = module, module.__name__ == _RTX
        self.version = f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {module.__version__}"
        if not self.is_rtx and tuple(map(int, module.__version__.split(".")[:2])) < OLDEST:
            raise LfrtError(f"found {self.version}; lfrt needs 10.3 or later, as in JetPack 6.1")
        sent = np.array([1, 2], np.int32)
        if module.PluginField("check", sent, module.PluginFieldType.INT32).data.tolist() != sent.tolist():
            raise LfrtError(f"{self.version} garbles arrays with NumPy {np.__version__}; run: pip install 'numpy<2'")
        self.errors: list[str] = []
        self.warnings: list[str] = []
        # Both must outlive every engine, and a second logger can crash TensorRT.
        self.logger, self.creator = self._logger(), plugin_creator(module, self.errors.append)
        module.get_plugin_registry().register_creator(self.creator, DOMAIN)

    def forget_messages(self) -> None:
        self.errors.clear()
        self.warnings.clear()

    def start(self, factory: Any) -> Any:
        """Makes a builder or a runtime."""
        try:
            return factory(self.logger)
        except TypeError as error:  # how the bindings report a null pointer
            raise self.failure("start") from error

    def failure(self, what: str) -> LfrtError:
        """An error that quotes TensorRT's first complaint since `forget_messages`."""
        reason = next(iter(self.errors + self.warnings), "it gave no reason")
        return LfrtError(f"{self.version} could not {what}: {reason}")

    def _logger(self) -> Any:
        trt, library = self.trt, self

        class Logger(trt.ILogger):  # type: ignore[misc,name-defined]
            def log(self, severity: Any, message: str) -> None:
                log.debug("%s", message)
                if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
                    library.errors.append(message.strip())
                elif severity == trt.ILogger.Severity.WARNING:
                    library.warnings.append(message.strip())

        return Logger()


_lock = threading.Lock()


def library() -> Library:
    with _lock:
        return _load()


@cache
def _load() -> Library:
    name = next((name for name in ("tensorrt", _RTX) if importlib.util.find_spec(name)), None)
    if name is None:
        raise LfrtError("TensorRT is not installed; `lfrt doctor` gives the command for this machine")
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        raise LfrtError(f"{name} is installed but does not load ({first_line(error)}); see `lfrt doctor`") from error
    if name == _RTX:
        _check_rtx_link()
    return Library(module)


def _check_rtx_link() -> None:
    """The parser opens a name that the wheel lacks, and aborts the whole process if it is missing."""
    try:
        ctypes.CDLL("libtensorrt_rtx.so")
    except OSError:
        folder = Path(str(importlib.import_module(f"{_RTX}_libs").__file__)).parent
        if not (link := folder / "libtensorrt_rtx.so").exists():
            raise LfrtError(
                f"TensorRT-RTX lacks a link that plugins need; run: ln -s libtensorrt_rtx.so.1 {shlex.quote(str(link))}"
            ) from None
