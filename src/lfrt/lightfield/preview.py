"""An animation that moves through the views."""

from io import BytesIO
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from lfrt.errors import LfrtError
from lfrt.lightfield.images import as_picture
from lfrt.threads import parallel_map

PREVIEW_SUFFIXES = (".gif", ".webp")
_FRAME_MS = 70
_LONGEST_SIDE = 16_383  # WebP's limit


def tour(rows: int, columns: int) -> list[tuple[int, int]]:
    """To and fro along the rows and back again, so that every step, even as it loops, is to a neighbour."""
    there = [(row, column) for row in range(rows) for column in range(columns)[:: -1 if row % 2 else 1]]
    return there + there[-2:0:-1]


def write_preview(path: Path, views: NDArray[Any]) -> None:
    if max(views.shape[2:4]) > _LONGEST_SIDE:
        raise LfrtError(f"a preview cannot be over {_LONGEST_SIDE:,} pixels wide or high; write a folder of views")
    rows, columns = views.shape[:2]
    is_gif = path.suffix.lower() == ".gif"
    # One palette for all frames, or flat areas would flicker.
    palette = as_picture(views[rows // 2, columns // 2]).quantize() if is_gif and views.shape[4] > 2 else None

    def draw(place: tuple[int, int]) -> Image.Image:
        picture = as_picture(views[place])
        return picture.quantize(palette=palette) if palette else picture

    places = tour(rows, columns)
    pictures = dict(zip(places[: rows * columns], parallel_map(draw, places[: rows * columns]), strict=True))
    first, *rest = (pictures[place] for place in places)
    options: dict[str, Any] = {"format": "GIF", "optimize": False} if is_gif else {"format": "WEBP", "quality": 90}
    encoded = BytesIO()
    first.save(encoded, save_all=True, append_images=rest, duration=_FRAME_MS, loop=0, **options)
    path.write_bytes(encoded.getbuffer())
