"""The reference sample: what PyTorch made of a seeded probe.

Only the residual over the skip is compared, since the skip alone looks almost right.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.runtime.device import Network, run_on_host
from lfrt.runtime.tasks import Task

SAMPLED = 2048


@dataclass(frozen=True)
class ReferenceSample:
    seed: int
    residuals: list[float]
    tolerance: float  # on the root mean square of the difference

    def check(self, network: Network, task: Task) -> None:
        error = rms(probe_residuals(network, task, self.seed) - self.residuals)
        if error > self.tolerance:
            raise LfrtError(
                f"the model's output differs from its reference sample by {error:.2g} (the tolerance is "
                f"{self.tolerance:.2g}), so the file is damaged or this back end computes it wrongly; "
                "export it again, or try another back end"
            )


def probe_residuals(network: Network, task: Task, seed: int) -> NDArray[np.float64]:
    tile = task.probe(seed)
    return sampled(run_on_host(network, tile, task.output_shape) - task.skip(tile), seed)


def sampled(residual: NDArray[Any], seed: int) -> NDArray[np.float64]:
    """The places are part of the file format."""
    places = (np.random.RandomState(seed).random_sample(SAMPLED) * residual.size).astype(np.intp)
    return residual.ravel()[places]


def rms(values: NDArray[Any]) -> float:
    """Infinite if any value is not finite, so that every tolerance refuses it."""
    value = float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))
    return math.inf if math.isnan(value) else value
