"""Where frames go: raw bytes, or a video file."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.files import check_new_file, replacing
from lfrt.lightfield.colour import convert
from lfrt.runtime.camera.choices import Matrix
from lfrt.runtime.camera.raw_format import RawFormat, check_pixel_format, natural_format
from lfrt.runtime.camera.sources import RAW_SUFFIXES

Sink = Callable[[NDArray[Any], float | None], object]  # an (H, W, C) image, and its time if it has one

_VIDEO_SUFFIXES = (".mkv", ".mp4")
# From an array's channels and bytes to ffmpeg's names for it: as it is, and as FFV1 stores it.
_LOSSLESS = {
    (1, 1): ("gray",) * 2,
    (1, 2): ("gray16le",) * 2,
    (3, 1): ("rgb24", "bgr0"),
    (3, 2): ("rgb48le", "gbrp16le"),
}


def check_sink(name: str, pixel_format: str | None, overwrite: bool, inputs: list[Path]) -> None:
    """Raises what can be known before the first frame."""
    path = Path(name)
    if pixel_format:
        check_pixel_format(pixel_format)
    if name == "-" and sys.stdout.isatty():
        raise LfrtError("raw frames would go to the terminal; pipe them into a program, or name a file")
    if _is_pipe(name):
        return
    if path.suffix.lower() not in RAW_SUFFIXES + _VIDEO_SUFFIXES or "://" in name:
        raise LfrtError(
            f"cannot write {name}; use -, or a file that ends in {', '.join(_VIDEO_SUFFIXES + RAW_SUFFIXES)}"
        )
    if pixel_format and path.suffix.lower() in _VIDEO_SUFFIXES:
        raise LfrtError(f"--output-format is for raw frames, but {name} is a video; leave it out")
    check_new_file(path, overwrite, inputs)


@contextmanager
def open_sink(
    name: str, pixel_format: str | None, matrix: Matrix, rate: Fraction, announce: Callable[[str], None]
) -> Iterator[Sink]:
    """A file appears under its name when the block ends well. Writing to a closed pipe raises BrokenPipeError."""
    with ExitStack() as stack:
        path = Path(name) if _is_pipe(name) else stack.enter_context(replacing(Path(name)))
        if path.suffix.lower() in _VIDEO_SUFFIXES and not _is_pipe(name):
            yield stack.enter_context(_video_sink(path, rate))
            return
        file = stack.enter_context(
            FileIO(sys.stdout.fileno(), "w", closefd=False) if name == "-" else FileIO(path, "w")
        )
        layout = None

        def write(image: NDArray[Any], _: float | None) -> None:
            nonlocal layout
            if not layout:
                layout = RawFormat(pixel_format or natural_format(image), image.shape[1], image.shape[0], None, matrix)
                announce(f"writing frames of {layout}")
            data = layout.encode(image).data.cast("B")
            while data:
                data = data[file.write(data) :]

        try:
            yield write
        except OSError as error:
            raise LfrtError(f"cannot write {'the frames' if name == '-' else name}: {error.strerror}") from error


def _is_pipe(name: str) -> bool:
    return name == "-" or Path(name).is_fifo() or Path(name).is_char_device()


@contextmanager
def _video_sink(path: Path, rate: Fraction) -> Iterator[Sink]:
    """Lossless FFV1 in .mkv, and H.264 in .mp4."""
    import av

    lossless, last = path.suffix.lower() == ".mkv", -1

    def write(image: NDArray[Any], seconds: float | None) -> None:
        nonlocal last
        image = image[..., : 3 if image.shape[2] > 2 else 1]
        image = convert(image, np.uint16) if image.dtype.kind == "f" else image
        given, stored = _LOSSLESS[image.shape[2], image.itemsize]
        if not lossless:  # H.264 needs an even size
            image = np.pad(image, [(0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)], "edge")
        if last < 0:
            video.height, video.width = image.shape[:2]
            video.pix_fmt = stored if lossless else "yuv420p"
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image if image.shape[2] == 3 else image[..., 0]), given)
        # Dropped frames leave a gap, so a recording keeps its pace.
        last = max(last + 1, round((seconds or 0) * rate))
        frame.pts, frame.time_base = last, 1 / rate
        container.mux(video.encode(frame))

    try:
        with av.open(str(path.absolute()), "w") as container:
            # Players take untagged HD video for BT.709, but it is converted by BT.601.
            h264 = {"crf": "16", "preset": "veryfast", "colorspace": "smpte170m"}
            video: Any = container.add_stream("ffv1" if lossless else "libx264", rate, {} if lossless else h264)
            yield write
            container.mux(video.encode())
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror) from error
