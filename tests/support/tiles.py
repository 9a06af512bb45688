"""Pipelines around a NumPy function, for testing tiling apart from any network."""

import numpy as np

from lfrt.runtime.cpu_device import CpuDevice
from lfrt.runtime.model_file import ModelInfo
from lfrt.runtime.spatial import SpatialModel


class FunctionNetwork:
    def __init__(self, function, batch, device):
        self.function, self.batch, self.device = function, batch, device

    def run(self, tiles, outputs, count):
        self.device.upload(self.function(self.device.download(tiles[:count])), outputs[:count])


def model_of(function, task, tiling="blended", batch=2, device=None):
    return SpatialModel(FunctionNetwork(function, batch, device or CpuDevice()), ModelInfo(task, 0), "function", tiling)


def repeated(tiles, scale=2):
    return tiles.repeat(scale, axis=2).repeat(scale, axis=3)


def uneven_enlargement(tiles):
    """Differs from place to place in the tile, so that the blend's weights matter."""
    large = repeated(tiles)
    return large + np.sin(np.arange(large[0].size, dtype=np.float32)).reshape(large.shape[1:]) / 5
