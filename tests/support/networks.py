"""Small networks in which every weight matters, and their exports, made once."""

from functools import cache
from pathlib import Path

import numpy as np
import torch

from lfrt.models import create, first_paths

DATA = Path(__file__).parents[1] / "data"
SMALL = {"channels": 8, "groups": 1, "states": 8, "grid": (2, 2), "scale": 2, "paths": first_paths((1, 1, 1))}
SMALL_TILE = (2, 3)


def shaken(network, seed=0):
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            spread = 1 if "x_proj" in name else 0.1
            parameter += spread * torch.randn(parameter.shape, generator=generator)
    return network.eval()


def small_raslf(**changes):
    torch.manual_seed(0)
    return shaken(create("raslf-x4", **SMALL | changes))


@cache
def small_export(precision="fp32"):
    from lfrt.export import export_model

    return export_model(small_raslf(), precision=precision, tile=SMALL_TILE)


def noise(shape, dtype=np.float32, seed=0):
    values = np.random.default_rng(seed).random(shape)
    return (values * (np.iinfo(dtype).max if np.dtype(dtype).kind == "u" else 1)).astype(dtype)
