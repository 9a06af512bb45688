"""Feeds lfrt from a camera's callback: python examples/camera_callback.py"""

import time

import numpy as np

import lfrt


def capture(on_frame, frames=30):
    """Stands in for a camera's SDK: 3x3 views of 32x32 in a mosaic, at 30 fps, always in the same buffer."""
    texture = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    buffer = np.empty((96, 96, 3), np.uint8)
    for number in range(frames):
        buffer[:] = np.tile(np.roll(texture, number, axis=1), (3, 3, 1))
        on_frame(buffer)
        time.sleep(1 / 30)


def show(views):
    """Called on one of lfrt's threads with each result, as (U, V, H, W, C)."""
    print("central view:", views[1, 1].shape)


model = lfrt.load("raslf-tiny-x4-3x3")
rig = lfrt.Rig(grid=(3, 3))  # for a real array: lfrt.read_rig("rig.json")
with lfrt.Stream(model, rig, show) as stream:
    capture(stream.put)  # put copies the frame and returns at once
print(stream.report)
