import gc
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from support.light_fields import cheap_model, shifted_views, speckle
from support.tiles import repeated

import lfrt
from lfrt.errors import LfrtError
from lfrt.lightfield.layout import to_mosaic
from lfrt.runtime.camera.statistics import Timings
from lfrt.threads import parallel_map

RIG = lfrt.Rig((2, 2))


def level(views):
    return int(views.mean().round())


@pytest.mark.parametrize("live", [True, False])
def test_only_a_live_stream_drops_and_it_keeps_the_newest(live):
    released, seen, buffer = threading.Event(), [], np.empty((16, 16), np.uint8)
    model = cheap_model(function=lambda tiles: released.wait(30) and repeated(tiles))
    if not live:
        threading.Timer(0.2, released.set).start()
    with lfrt.Stream(model, RIG, lambda views: seen.append(level(views)), live=live) as stream:
        for number in range(50):
            buffer[:] = number
            stream.put(buffer)
        assert released.is_set() != live, "put must wait exactly when the stream is not live"
        released.set()
    assert seen == sorted(set(seen)) and seen[-1] == 49
    assert (stream.report.frames, stream.report.dropped) == (len(seen), 50 - len(seen))
    assert len(seen) <= 4 if live else len(seen) == 50


def test_capture_compute_and_output_overlap():
    all_three, seen = threading.Barrier(3, timeout=30), []

    def frames():
        yield from (np.full((16, 16), number, np.uint8) for number in range(2))
        all_three.wait()

    def network(tiles):
        if tiles.max() > 0:
            all_three.wait()
        return repeated(tiles)

    def sink(image):
        seen.append(level(image))
        if seen == [0]:
            all_three.wait()

    lfrt.stream(frames(), sink, cheap_model(function=network), rig=RIG)
    assert seen == [0, 1]


def test_a_reversed_camera_is_mended_for_every_frame(caplog):
    views, model, seen = shifted_views((2, 2), (64, 64), 0.7), cheap_model(), []
    unclear = speckle(views.shape)
    lfrt.stream([to_mosaic(views[::-1]), to_mosaic(unclear[::-1])], seen.append, model, rig=RIG)
    assert np.array_equal(seen, [to_mosaic(model(each)[::-1]) for each in (views, unclear)])
    assert len(caplog.messages) == 1


def test_an_error_reaches_the_caller_and_the_threads_end():
    with pytest.raises(ZeroDivisionError), lfrt.Stream(cheap_model(), RIG, lambda _: 1 / 0, live=False) as stream:
        for _ in range(100):
            stream.put(speckle((16, 16)))
    with pytest.raises(LfrtError, match="frames changed"):
        lfrt.stream([speckle((16, 16)), speckle((16, 18))], level, cheap_model(), rig=RIG)
    with pytest.raises(LfrtError, match="NaN"):
        lfrt.stream([np.full((16, 16), np.nan)], level, cheap_model(), rig=RIG)
    deadline = time.monotonic() + 30
    while any("lfrt-stage" in thread.name for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_memory_is_flat_over_10_000_frames():
    used = []

    def frames():
        for number in range(10_000):
            if number == 1000:
                tracemalloc.start()
            if number in (2000, 9999):
                gc.collect()
                sys._clear_type_cache()  # Python's own, which is bounded but fills slowly
                used.append(tracemalloc.get_traced_memory()[0])
            yield np.full((2, 2), number % 256, np.uint8)

    try:
        report = lfrt.stream(frames(), lambda _: None, cheap_model((1, 1), (2, 2), repeated), rig=lfrt.Rig((1, 1)))
    finally:
        tracemalloc.stop()
    assert report.frames == 10_000 and used[1] - used[0] < 40_000  # less than a pointer for each frame


def test_eight_threads_share_one_model(default_model):
    inputs = [speckle((5, 5, 3 + seed % 2, 4, 3), seed=seed) for seed in range(8)]
    expected, start = list(map(default_model, inputs)), threading.Barrier(8, timeout=30)
    results = parallel_map(lambda views: (start.wait(), lfrt.run(views, default_model))[1], inputs, 8)
    assert all(map(np.array_equal, results, expected))


def test_percentiles_and_rate():
    timings = Timings()
    for number in range(1, 1001):
        timings.add(number - number / 1000, number)
    report = timings.report(dropped=3)
    assert report.latency_ms == pytest.approx({"p50": 500, "p95": 950, "p99": 990}, rel=0.01)
    assert report.fps == pytest.approx(1, rel=0.01) and str(report).startswith("1000 frames, 3 dropped, 1.0 fps")


def test_ctrl_c_on_a_file_leaves_the_earlier_output_whole(tmp_path, monkeypatch):
    (tmp_path / "in.raw").write_bytes(bytes(16 * 16 * 50))
    (earlier := tmp_path / "out.raw").write_bytes(b"earlier")
    put = lfrt.Stream.put

    def until_interrupted(stream, *arguments, **options):
        if stream.report.frames:
            raise KeyboardInterrupt
        put(stream, *arguments, **options)

    monkeypatch.setattr(lfrt.Stream, "put", until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        lfrt.stream(
            tmp_path / "in.raw", earlier, cheap_model(), rig=RIG, size=(16, 16), pixel_format="gray", overwrite=True
        )
    assert earlier.read_bytes() == b"earlier"
