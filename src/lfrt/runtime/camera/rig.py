"""How a camera's frame holds its views, and what makes them agree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.lightfield.checks import check_layout, check_size
from lfrt.lightfield.layout import pair_text, split_image
from lfrt.runtime.camera.choices import FrameLayout, Mirror
from lfrt.runtime.camera.warp import warp
from lfrt.runtime.choices import check_choice
from lfrt.threads import parallel_map

Pair = tuple[int, int]
Box = tuple[int, int, int, int]  # left, top, width, height

MIRRORED_AXES: dict[Mirror, tuple[int, ...]] = {"none": (), "horizontal": (1,), "vertical": (0,), "both": (0, 1)}
_WORTH_THREADS = 2**16  # pixels in a view


@dataclass(frozen=True)
class RigView:
    tile: int  # counted from 1, along the frame's rows
    mirror: Mirror = "none"
    homography: tuple[tuple[float, ...], ...] | None = None  # from the aligned (x, y, 1) to the mirrored tile's
    gain: tuple[float, ...] = (1.0,)  # one for all channels, or one for each


@dataclass(frozen=True)
class Rig:
    """`Rig((3, 3))` is a plain mosaic. `lfrt.read_rig` opens the file that `lfrt rig` writes."""

    grid: Pair
    layout: FrameLayout = "mosaic"
    frame_size: Pair | None = None  # width and height
    frame_crop: Box | None = None  # the part of the frame that the tiles fill
    view_crop: Box | None = None  # the part of each aligned view that is kept
    views: tuple[RigView, ...] = ()  # row by row

    def __post_init__(self) -> None:
        check_choice("layout", self.layout, FrameLayout)
        if len(self.grid) != 2 or min(self.grid) < 1:
            raise LfrtError(f"the grid is {self.grid}; expected rows and columns, such as 3x3")
        tiles, count = [view.tile for view in self.views], self.grid[0] * self.grid[1]
        if tiles and (len(tiles) != count or sorted(tiles) != list(range(1, count + 1))):
            raise LfrtError(f"the views use tiles {tiles}; {pair_text(self.grid)} views need each of 1 to {count} once")
        for view in self.views:
            check_choice("mirror", view.mirror, Mirror)
        for box in (self.frame_crop, self.view_crop):
            if box and (min(box[:2]) < 0 or min(box[2:]) < 1):
                raise LfrtError(f"a crop is {list(box)}; expected left, top, width and height, in pixels")

    def tiles(self, frame: NDArray[Any]) -> NDArray[Any]:
        """(rows, columns, H, W, C) as they lie in an (H, W) or (H, W, C) frame, without a copy."""
        if frame.ndim not in (2, 3):
            raise LfrtError(f"found a frame of shape {frame.shape}; expected (H, W) or (H, W, C)")
        frame = np.atleast_3d(frame)
        check_layout((1, 1, *frame.shape), frame.dtype)
        if self.frame_size and tuple(self.frame_size) != (size := frame.shape[1::-1]):
            raise LfrtError(
                f"the frames are {pair_text(size)}, but the rig was made for {pair_text(self.frame_size)}; "
                "set the camera to that size, or run `lfrt rig` again"
            )
        grid = (1, self.grid[0] * self.grid[1]) if self.layout == "strip" else self.grid
        return split_image(_cropped(frame, self.frame_crop), grid, "lenslet" if self.layout == "lenslet" else "mosaic")

    def light_field(self, frame: NDArray[Any]) -> NDArray[Any]:
        """The frame's views, in order, aligned and matched in brightness: (U, V, H, W, C)."""
        tiles = self.tiles(frame)
        shape = (*self.grid, *_cropped(tiles[0, 0], self.view_crop).shape)
        check_size(shape, tiles.dtype, "the views")
        views = np.empty(shape, np.float32 if tiles.dtype == np.float16 else tiles.dtype.newbyteorder("="))
        if not self.views and not self.view_crop:
            views.reshape(tiles.shape)[...] = tiles
            return views
        if any(len(view.gain) not in (1, shape[4]) for view in self.views):
            raise LfrtError(
                f"the rig has a gain for each colour, but the frames have {shape[4]} channels; run `lfrt rig`"
            )
        left, top = (self.view_crop or (0, 0))[:2]
        from_crop = np.array([[1.0, 0, left], [0, 1, top], [0, 0, 1]])

        def fill(index: int) -> None:
            view = self.views[index] if self.views else RigView(index + 1)
            tile = np.flip(tiles[divmod(view.tile - 1, tiles.shape[1])], MIRRORED_AXES[view.mirror])
            target = views[divmod(index, self.grid[1])]
            if view.homography is None and set(view.gain) == {1}:
                target[...] = _cropped(tile, self.view_crop)
            else:
                warp(tile, np.array(view.homography or np.eye(3)) @ from_crop, view.gain, target)

        parallel_map(fill, range(shape[0] * shape[1]), None if shape[2] * shape[3] >= _WORTH_THREADS else 1)
        return views


def _cropped(image: NDArray[Any], box: Box | None) -> NDArray[Any]:
    if not box:
        return image
    left, top, width, height = box
    if left + width > image.shape[1] or top + height > image.shape[0]:
        raise LfrtError(f"the rig's crop {list(box)} reaches outside {pair_text(image.shape[1::-1])} pixels; mend it")
    return image[top : top + height, left : left + width]
