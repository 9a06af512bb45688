import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
from support.light_fields import command, finished, speckle

import lfrt
from lfrt.lightfield.layout import from_mosaic, to_mosaic

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
FRAMES = speckle((6, 12, 16, 3))
RAW = ["--size", "16x12", "--pixel-format", "rgb24", "--grid", "2x2", "-m", "cheap"]
FFMPEG = ["ffmpeg", "-v", "error"]


def raw(size, pixel_format="rgb24"):
    return ["-f", "rawvideo", "-pix_fmt", pixel_format, "-s", size]


def encode(path, frames=FRAMES, pixel_format="rgb24", codec="ffv1"):
    size = f"{frames.shape[2]}x{frames.shape[1]}"
    finished(
        [*FFMPEG, *raw(size, pixel_format), "-i", "-", "-c:v", codec, path], input=frames.tobytes()
    ).check_returncode()
    return path


def decode(path, pixel_format="rgb24"):
    run = finished([*FFMPEG, "-i", path, "-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", pixel_format, "-"])
    assert not run.stderr
    return run.stdout


def enlarged(model, frames=FRAMES):
    return np.array([to_mosaic(model(views)) for views in from_mosaic(frames, (2, 2))])


@needs_ffmpeg
def test_from_ffmpeg_to_ffmpeg_gives_the_frames_of_run(cli, cheap, tmp_path):
    feed = subprocess.Popen([*FFMPEG, "-i", encode(tmp_path / "in.mkv"), *raw("16x12", "bgra"), "-"], stdout=PIPE)
    options = ["--size", "16x12", "--pixel-format", "bgra", "--grid", "2x2", "--json"]
    with (
        feed,
        subprocess.Popen(command("stream", "-", "-o", "-", *options), -1, None, feed.stdout, PIPE, PIPE) as middle,
    ):
        finished(
            [*FFMPEG, *raw("32x24", "bgra"), "-i", "-", "-pix_fmt", "rgb24", tmp_path / "%d.png"], stdin=middle.stdout
        )
        report = json.loads(middle.stderr.readlines()[-1])
    assert (middle.returncode, report["frames"], report["dropped"]) == (0, 6, 0)
    assert report["fps"] > 0 and 0 < report["latency_ms"]["p50"] <= report["latency_ms"]["p99"]
    for number, views in enumerate(from_mosaic(FRAMES, (2, 2)), 1):
        np.save(tmp_path / "frame.npy", views)
        cli("run", tmp_path / "frame.npy", "-o", tmp_path / "run.npy", "-m", "cheap", "--overwrite")
        streamed = lfrt.read(tmp_path / f"{number}.png", grid=(2, 2), layout="mosaic")
        assert np.array_equal(streamed, np.load(tmp_path / "run.npy"))


@needs_ffmpeg
@pytest.mark.parametrize(
    ("pixel_format", "channels", "dtype"),
    [("rgb24", 3, np.uint8), ("gray", 1, np.uint8), ("gray16le", 1, np.uint16), ("rgb48le", 3, np.uint16)],
)
def test_video_to_video_loses_nothing(cli, cheap, tmp_path, pixel_format, channels, dtype):
    frames = speckle((6, 12, 18, channels), dtype)
    source = encode(tmp_path / "in.mkv", frames, pixel_format).rename(tmp_path / "take 1: café.mkv")
    cli("stream", source, "-o", tmp_path / "out.mkv", "--grid", "2x2", "-m", "cheap")
    assert decode(tmp_path / "out.mkv", pixel_format) == enlarged(cheap, frames).tobytes()


@needs_ffmpeg
def test_one_view_as_mp4(cli, cheap, tmp_path):
    frames = to_mosaic(np.broadcast_to(speckle((6, 2, 2, 1, 1, 3)) // 2 + 64, (6, 2, 2, 6, 8, 3)))
    frames.tofile(tmp_path / "in.raw")
    cheap._network.function = lambda tiles: tiles.repeat(2, axis=2).repeat(2, axis=3)
    cli("stream", tmp_path / "in.raw", "-o", tmp_path / "out.mp4", *RAW, "--view", "2,1")
    found = np.frombuffer(decode(tmp_path / "out.mp4"), np.uint8).reshape(6, 12, 16, 3)
    assert np.abs(found.astype(int) - enlarged(cheap, frames)[:, 12:, :16]).max() < 8


def test_a_short_last_frame_keeps_the_whole_ones_but_replaces_nothing(cli, cheap, tmp_path):
    (source := tmp_path / "in.raw").write_bytes(FRAMES.tobytes()[:-1])
    message = cli("stream", source, "-o", output := tmp_path / "out.raw", *RAW, fails=True)
    assert "575 of the 576 bytes" in message and "5 frames" in message
    assert output.read_bytes() == enlarged(cheap)[:5].tobytes()
    output.write_bytes(b"earlier")
    assert "short" in cli("stream", source, "-o", output, *RAW, "--overwrite", fails=True)
    assert output.read_bytes() == b"earlier"


@needs_ffmpeg
@pytest.mark.parametrize("name", ["in.mkv", "in.avi", "in.mov"])
def test_a_cut_off_video_is_noticed(cli, cheap, tmp_path, name):
    source = encode(tmp_path / name, speckle((20, 24, 32, 3)))
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    message = cli("stream", source, "-o", tmp_path / "out.raw", "--grid", "2", "-m", "cheap", fails=True)
    assert f"{name} is damaged" in message or "cannot open" in message


@needs_ffmpeg
def test_a_lost_camera_leaves_a_playable_recording(cli, cheap, tmp_path):
    content = encode(tmp_path / "in.nut").read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as connection:
                connection.sendall(content)

        threading.Thread(target=serve, daemon=True).start()
        url = f"tcp://me:secret@127.0.0.1:{server.getsockname()[1]}"
        message = cli("stream", url, "-o", tmp_path / "out.mkv", "--grid", "2", "-m", "cheap", fails=True)
    assert "lost tcp://127.0.0.1" in message and "after 6 frames" in message and "secret" not in message
    assert decode(tmp_path / "out.mkv").endswith(enlarged(cheap)[-1].tobytes())


@pytest.mark.parametrize("kind", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_keeps_the_recording(cheap, tmp_path, kind):
    expected, prelude = enlarged(cheap).tobytes(), "import signal; signal.signal(2, signal.default_int_handler)"
    arguments = command("stream", "-", "-o", tmp_path / "out.raw", *RAW[:-2], prelude=prelude)
    with subprocess.Popen(arguments, 0, stdin=PIPE, stderr=PIPE) as process:
        process.stdin.write(FRAMES.tobytes())
        while process.poll() is None and sum(path.stat().st_size for path in tmp_path.rglob("*.raw")) < len(expected):
            time.sleep(0.05)
        process.send_signal(kind)
        assert process.wait(60) == 0 and b"6 frames, 0 dropped" in process.stderr.read()
    assert (tmp_path / "out.raw").read_bytes() == expected


def test_a_closed_pipe_ends_an_endless_stream():
    with (
        Path("/dev/zero").open("rb") as endless,
        subprocess.Popen(
            command("stream", "-", "-o", "-", *RAW[:-2]), stdin=endless, stdout=PIPE, stderr=PIPE
        ) as process,
    ):
        process.stdout.read(10_000)
        process.stdout.close()
        assert process.wait(60) == 0 and process.stderr.read().count(b"\n") == 2


@pytest.mark.parametrize(
    ("source", "output", "options", "message"),
    [
        ("in.raw", "out.raw", ["--grid", "2"], "pass --size WxH and --pixel-format"),
        ("in.raw", "out.raw", RAW[:4], "pass --grid UxV, or --rig"),
        ("in.raw", "out.raw", [*RAW, "--pixel-format", "bayer_rggb8"], "raw Bayer"),
        ("in.raw", "out.raw", [*RAW, "--pixel-format", "RG10"], "raw Bayer"),
        ("in.raw", "out.raw", [*RAW, "--pixel-format", "i420"], "choose from gray"),
        ("in.raw", "out.raw", [*RAW, "--size", "999999x999999"], "the limit is 32 GiB"),
        ("in.raw", "out.raw", [*RAW, "--stride", "47"], "at least 48"),
        ("in.raw", "out.raw", [*RAW, "--grid", "5x5"], "does not divide"),
        ("in.raw", "out.raw", [*RAW, "--view", "0,1"], "no view in row 0, column 1"),
        ("in.raw", "out.raw", [*RAW, "--output-format", "gray"], "in colour"),
        ("in.raw", "out.gif", RAW, "a file that ends in .mkv"),
        ("in.raw", "in.raw", [*RAW, "--overwrite"], "never overwritten"),
        ("in.raw", "empty.raw", RAW, "--overwrite"),
        ("in.raw", "/dev/full", RAW, "No space left"),
        ("empty.raw", "out.mkv", RAW, "no frames"),
        ("empty.mp4", "out.mkv", RAW, "cannot open"),
    ],
)
def test_a_mistake_gives_one_message_and_no_file(cli, cheap, tmp_path, source, output, options, message):
    FRAMES.tofile(tmp_path / "in.raw")
    for name in ("empty.raw", "empty.mp4"):
        (tmp_path / name).touch()
    assert message in cli("stream", tmp_path / source, "-o", tmp_path / output, "-m", "cheap", *options, fails=True)
    assert len(list(tmp_path.iterdir())) == 3


def test_the_callback_example_runs():
    example = Path(__file__).parents[2] / "examples/camera_callback.py"
    assert example.read_text().count("\n") < 40
    output = finished([sys.executable, example], text=True).stdout
    assert "central view: (128, 128, 3)" in output and "fps" in output
