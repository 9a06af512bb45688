"""Refuses a network that draws random numbers at inference, which an export would freeze."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from lfrt.errors import LfrtError


class NoRandomness(TorchFunctionMode):
    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = torch.get_rng_state()
        result = function(*args, **kwargs or {})
        if not torch.equal(before, torch.get_rng_state()):
            raise LfrtError(
                f"the network calls {function.__name__}, which is random, even in evaluation mode; "
                "an exported model gives the same result every time, so replace that call first"
            )
        return result
