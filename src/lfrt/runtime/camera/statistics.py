"""A stream's speed, in memory that does not grow with its length."""

import math
from dataclasses import dataclass

import numpy as np

_SHORTEST, _BIN_RATIO, _BINS = 1e-6, 1.01, 2400  # from a microsecond to hours, in steps of 1%


@dataclass(frozen=True)
class Report:
    """Latency runs from a frame's arrival in lfrt until its result has been handed on."""

    frames: int
    dropped: int
    fps: float
    latency_ms: dict[str, float]

    def __str__(self) -> str:
        latency = ", ".join(f"{name} {value:.1f} ms" for name, value in self.latency_ms.items())
        return f"{self.frames} frames, {self.dropped} dropped, {self.fps:.1f} fps" + (
            latency and f"; latency {latency}"
        )


class Timings:
    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.int64)
        self._first, self._last = math.inf, -math.inf

    def add(self, arrived: float, left: float) -> None:
        self._first, self._last = min(self._first, arrived), left
        self._counts[min(_BINS - 1, round(math.log(max(1, (left - arrived) / _SHORTEST), _BIN_RATIO)))] += 1

    def report(self, dropped: int) -> Report:
        below = self._counts.cumsum()
        if not (frames := int(below[-1])):
            return Report(0, dropped, 0.0, {})
        bins = {f"p{percent}": int(below.searchsorted(frames * percent / 100)) for percent in (50, 95, 99)}
        latency = {name: 1000 * _SHORTEST * _BIN_RATIO**index for name, index in bins.items()}
        return Report(frames, dropped, frames / max(self._last - self._first, _SHORTEST), latency)
