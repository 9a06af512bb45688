"""Where frames come from: raw bytes, a still image, or whatever PyAV opens."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.lightfield.checks import check_size
from lfrt.lightfield.images import IMAGE_SUFFIXES, read_image, without_alpha
from lfrt.runtime.camera.choices import Matrix
from lfrt.runtime.camera.raw_format import RawFormat, refuse_bayer

if TYPE_CHECKING:
    import av

RAW_SUFFIXES = (".raw", ".yuv")
DEFAULT_RATE = Fraction(30)
_PATIENCE = 10.0  # seconds of silence after which a live source counts as lost
_LIVE = re.compile(r"(rtsps?|rtmps?|rtp|srt|tcp|udp)://", re.IGNORECASE)


class Frame(NamedTuple):
    pixels: NDArray[Any]
    seconds: float | None = None  # its place in the source's own time


class Source(NamedTuple):
    frames: Iterator[Frame]
    live: bool = False
    rate: Fraction = DEFAULT_RATE
    pixel_format: str | None = None  # of raw frames


class SourceOptions(NamedTuple):
    size: tuple[int, int] | None = None  # width and height
    pixel_format: str | None = None
    stride: int | None = None
    matrix: Matrix = "bt601"


@contextmanager
def open_source(name: str, options: SourceOptions) -> Iterator[Source]:
    """Each frame is an array of its own. Iterating raises LfrtError where the source is damaged or lost."""
    refuse_bayer(options.pixel_format or "")
    path = Path(name)
    if name == "-" or path.suffix.lower() in RAW_SUFFIXES or (options.size and path.is_fifo()):
        if not (options.size and options.pixel_format):
            raise LfrtError("raw frames do not describe themselves; pass --size WxH and --pixel-format")
        layout = RawFormat(options.pixel_format, *options.size, options.stride, options.matrix)
        try:
            file = FileIO(sys.stdin.fileno(), closefd=False) if name == "-" else FileIO(path)
        except OSError as error:
            raise LfrtError(f"cannot read {name}: {error.strerror}") from error
        with file:
            yield Source(_raw_frames(file, layout), pixel_format=layout.pixel_format)
    elif path.suffix.lower() in IMAGE_SUFFIXES and path.is_file():
        yield Source(iter([Frame(without_alpha(read_image(path)))]))
    else:
        with _open_video(name, options) as source:
            yield source


def _raw_frames(file: FileIO, layout: RawFormat) -> Iterator[Frame]:
    while True:
        data, filled = np.empty(layout.shape, np.uint8).reshape(-1), 0
        try:
            while filled < data.size and (count := file.readinto(data.data[filled:])):
                filled += count
        except OSError as error:
            raise LfrtError(f"lost the source: {error.strerror}") from error
        if filled == 0:
            return
        if filled < data.size:
            raise LfrtError(
                f"the last frame is short: {filled:,} of the {data.size:,} bytes of {layout}; "
                "unless the source was cut off, check --size, --pixel-format and --stride"
            )
        yield Frame(layout.decode(data))


@contextmanager
def _open_video(name: str, options: SourceOptions) -> Iterator[Source]:
    import av

    is_device, is_url = name.startswith(("/dev/video", "/dev/v4l/")), "://" in name
    live, shown = is_device or bool(_LIVE.match(name)), re.sub(r"://[^/]*@", "://", name)  # without a password
    settings = {"rtsp_flags": "prefer_tcp"} if name.lower().startswith("rtsp") else {}
    if is_device and options.size:
        settings["video_size"] = "{}x{}".format(*options.size)
    if is_device and options.pixel_format:
        settings["input_format"] = options.pixel_format
    try:
        container = av.open(
            name if is_url or is_device else f"file:{name}",
            format="v4l2" if is_device else None,
            options=settings,
            timeout=_PATIENCE if is_url or is_device else None,
        )
    except av.FFmpegError as error:
        reason = f"no answer in {_PATIENCE:g} s" if isinstance(error, av.ExitError) else error.strerror
        raise LfrtError(
            f"cannot open {shown}: {reason}; expected a camera, a URL, a video, or raw frames as - or a .raw file"
        ) from None  # the cause would quote the password
    with container:
        if not container.streams.video:
            raise LfrtError(f"{shown} holds no video; name another source")
        video = container.streams.video[0]
        check_size((video.codec_context.height, video.codec_context.width, 3), np.dtype(np.uint8), "one frame")
        rate = video.guessed_rate or video.average_rate or DEFAULT_RATE
        yield Source(_video_frames(container, shown, live, rate), live, rate)


def _video_frames(container: "av.container.InputContainer", shown: str, live: bool, rate: Fraction) -> Iterator[Frame]:
    import av

    video, count, first, seconds = container.streams.video[0], 0, None, 0.0
    if not live:
        video.thread_type = "AUTO"  # which holds frames back
    problem, advice = (f"lost {shown}", "check it and start again") if live else (f"{shown} is damaged", "replace it")
    try:
        for packet in container.demux(video):
            if packet.is_corrupt and not live:
                raise LfrtError(f"{problem} after {count} frames; {advice}")
            for frame in packet.decode():
                stamp = time.monotonic() if live else count / rate if frame.time is None else frame.time
                first = stamp if first is None else first
                seconds, count = float(stamp - first), count + 1
                yield Frame(_pixels(frame), seconds)
    except av.FFmpegError as error:
        reason = f"nothing came for {_PATIENCE:g} s" if isinstance(error, av.ExitError) else error.strerror
        raise LfrtError(f"{problem} after {count} frames ({reason}); {advice}") from None
    if live:
        raise LfrtError(f"{problem} after {count} frames (it stopped sending); {advice}")
    # Matroska ends without complaint where it is cut off.
    if container.format.name.startswith("matroska") and len(container.streams) == 1 and container.duration:
        stated = container.duration / av.time_base
        if (first or 0) + seconds + 2.5 / rate < stated:
            raise LfrtError(f"{problem}: it ends after {count} frames, short of its stated {stated:.2f} s; {advice}")


def _pixels(frame: "av.VideoFrame") -> NDArray[Any]:
    refuse_bayer(frame.format.name)
    is_deep = frame.format.components[0].bits > 8
    if frame.format.name.startswith("gray"):
        return frame.to_ndarray(format="gray16le" if is_deep else "gray")[..., None].copy()
    pixels = frame.to_ndarray(format="rgb48le" if is_deep else "rgb24")
    # An unconverted frame may be one of the camera's few buffers.
    return pixels.copy() if frame.format.name.startswith("rgb") else pixels
