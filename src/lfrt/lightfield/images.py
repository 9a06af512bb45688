"""Single images, at their full bit depth."""

from pathlib import Path
from typing import Any

import imagecodecs
from numpy.typing import NDArray

from lfrt.errors import LfrtError

IMAGE_SUFFIXES = {".png", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff"}


def read_image(path: Path) -> NDArray[Any]:
    """(H, W, C)."""
    try:
        image: NDArray[Any] = imagecodecs.imread(path.read_bytes(), codec=["png", "jpeg8", "bmp", "tiff"])
    except OSError as error:
        raise LfrtError(f"cannot read {path.name}: {error.strerror}") from error
    except ValueError as error:
        raise LfrtError(f"{path.name} is damaged, or is not a PNG, JPEG, BMP or TIFF image") from error
    return image[..., None] if image.ndim == 2 else image


def write_png(path: Path, image: NDArray[Any]) -> None:
    # Run-length coding of filtered rows is several times faster than zlib's default, and as small.
    png = imagecodecs.PNG
    path.write_bytes(imagecodecs.png_encode(image, level=1, strategy=png.STRATEGY.RLE, filter=png.FILTER.UP))
