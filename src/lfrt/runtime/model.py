"""What `lfrt.load` returns."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from lfrt.runtime.model_file import ModelInfo

Progress = Callable[[int, int], None]


class Model(ABC):
    """Call it on a (U, V, H, W, C) array, from any thread. Calls take turns, as each fills the device."""

    def __init__(self, info: ModelInfo, backend: str) -> None:
        self.info, self.backend = info, backend
        self._lock = threading.Lock()

    @abstractmethod
    def __call__(self, light_field: Any, *, progress: Progress | None = None, **options: Any) -> Any:
        """The result, with pixels of the same type. `progress` gets the tiles done and their total."""
