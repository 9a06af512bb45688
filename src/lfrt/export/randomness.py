"""Refuses a network that draws random numbers at inference, which an export would freeze."""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from lfrt.errors import LfrtError


@contextmanager
def no_randomness() -> Iterator[None]:
    generators: dict[str, Callable[[], object]] = {
        "Python's random": random.getstate,
        "numpy.random": lambda: pickle.dumps(np.random.get_state()),
    }
    before = {name: state() for name, state in generators.items()}
    with _NoTorchRandomness():
        yield
    for name, state in generators.items():
        if state() != before[name]:
            raise _refusal(name)


def _refusal(name: str) -> LfrtError:
    return LfrtError(
        f"the network calls {name}, which is random, even in evaluation mode; "
        "an exported model gives the same result every time, so replace that call first"
    )


class _NoTorchRandomness(TorchFunctionMode):
    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = torch.get_rng_state()
        result = function(*args, **kwargs or {})
        if not torch.equal(before, torch.get_rng_state()):
            raise _refusal(function.__name__)
        return result
