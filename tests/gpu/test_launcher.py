from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support.scans import PROBLEMS, Problem, assert_close

from lfrt.errors import LfrtError
from lfrt.runtime.cuda.arrays import allocate
from lfrt.runtime.cuda.device import CudaDevice
from lfrt.runtime.cuda.driver import gpu
from lfrt.runtime.cuda.scan import GpuScan
from lfrt.runtime.cuda.stream import Replay
from lfrt.runtime.tensorrt.plugin import ScanLayer

SMALL = Problem(("hwuv",), (1, 1, 2, 3), states=8)


def prepared(problem, dtype=np.float32):
    device, operands = CudaDevice(), problem.operands(dtype)
    return (
        device,
        [device.upload(each) for each in operands],
        allocate(operands[0].shape, np.float32),
        problem.by_loop(operands),
    )


def check_scan(problem, multiprocessors, dtype=np.float32, tolerance=2e-5):
    device, operands, y, expected = prepared(problem, dtype)
    scan = GpuScan([each.shape for each in operands], problem.order, multiprocessors)
    bound = scan.bind(operands, y, allocate((scan.scratch_bytes,), np.uint8))
    bound.launch(device.stream.handle)
    assert_close(first := device.download(y), expected, tolerance)
    return device, bound, y, first


@pytest.mark.parametrize(("states", "dtype"), [(1, np.float16), (8, np.float32), (16, np.float16)])
@pytest.mark.parametrize("multiprocessors", [8, 132])
def test_plans_for_small_and_large_gpus(multiprocessors, states, dtype):
    check_scan(Problem(("-hwuv", "vwuh"), (2, 1, 3, 7), channels=33, states=states), multiprocessors, dtype)


@pytest.mark.parametrize(("multiprocessors", "launches"), [(8, 1), (132, 3)])
def test_many_sequences_are_chunked_only_on_a_large_gpu(emulated, multiprocessors, launches):
    before = emulated.calls["cuLaunchKernel"]
    check_scan(Problem(("uv:wh",), (3, 11, 4, 8), states=8), multiprocessors)
    assert emulated.calls["cuLaunchKernel"] - before == launches


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_problem_on_the_shipped_ptx(real_gpu, name):
    check_scan(replace(PROBLEMS[name], states=16, rank=min(4, PROBLEMS[name].rank)), gpu().facts.multiprocessors)


def test_a_size_that_is_not_shipped_is_compiled(real_gpu):
    pytest.importorskip("triton")
    check_scan(Problem(states=5, rank=7), gpu().facts.multiprocessors)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("paths", [("uv:hw", "-uv:wh"), ("hwuv", "-whvu"), ("hw:uv",)])
def test_a_paper_size_scan_is_right_and_repeats_bit_for_bit(real_gpu, paths, dtype):
    problem = Problem(paths, (5, 5, 32, 32), batch=2, channels=64, rank=4, states=16, bias=-4)
    device, bound, y, first = check_scan(problem, gpu().facts.multiprocessors, dtype, tolerance=1e-4)
    bound.launch(device.stream.handle)
    assert np.array_equal(device.download(y), first)


def test_more_sequences_than_a_grid_has_rows(real_gpu):
    check_scan(Problem(("hwuv",), (1, 1, 1, 3), batch=70_000, states=8), gpu().facts.multiprocessors)


def test_the_plugin_enqueues_on_raw_addresses():
    problem = Problem(("hwuv", "-whvu"), (1, 1, 5, 7), states=8)
    device, operands, y, expected = prepared(problem)
    layer = ScanLayer({**vars(problem.order), "multiprocessors": gpu().facts.multiprocessors})
    workspace = allocate((layer.workspace_bytes([each.shape for each in operands]),), np.uint8)
    replay = Replay(device.stream, lambda: layer.enqueue(operands, y.address, workspace.address, device.stream.handle))
    device.stream.clear(y)
    replay()
    assert replay.captured
    assert_close(device.download(y), expected)


def test_a_graph_replays_on_new_data_without_its_python():
    device, operands, y, expected = prepared(SMALL)
    scan, calls = device.scan(operands, SMALL.order, y), []
    replay = Replay(device.stream, lambda: calls.append(scan()))
    device.upload(2 * SMALL.operands()[0], operands[0])
    replay()
    assert_close(device.download(y), 2 * expected)
    assert len(calls) == 2  # the warm-up and the capture


def test_work_that_cannot_be_captured_is_launched_plainly(caplog):
    device, operands, y, expected = prepared(SMALL)
    scan = device.scan(operands, SMALL.order, y)
    replay = Replay(device.stream, lambda: (scan(), device.stream.synchronise()))
    device.stream.clear(y)
    replay()
    assert not replay.captured and "one by one" in caplog.text
    assert_close(device.download(y), expected)


def test_a_scan_prepared_on_one_thread_runs_on_another():
    device, operands, y, expected = prepared(SMALL)
    scan = device.scan(operands, SMALL.order, y)
    with ThreadPoolExecutor(1) as other:
        other.submit(scan).result()
    assert_close(device.download(y), expected)


def test_a_misaligned_buffer_is_refused():
    device, operands, y, _ = prepared(SMALL)
    operands[2] = replace(operands[2], address=operands[2].address + 4)
    with pytest.raises(LfrtError, match="multiple of 16"):
        device.scan(operands, SMALL.order, y)


def test_a_failed_call_is_named(emulated):
    emulated.refused["cuMemAlloc"] = 2
    with pytest.raises(LfrtError, match="cuMemAlloc with CUDA_ERROR_OUT_OF_MEMORY"):
        allocate((1,), np.uint8)
