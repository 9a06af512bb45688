import numpy as np
import pytest
from support.networks import noise
from support.tiles import model_of, uneven_enlargement

import lfrt
from lfrt.errors import LfrtError
from lfrt.runtime.cpu_device import CpuDevice
from lfrt.runtime.cuda.arrays import borrow
from lfrt.runtime.cuda.device import CudaDevice
from lfrt.runtime.cuda.network import GpuNetwork
from lfrt.runtime.cuda.stream import Replay, Stream
from lfrt.runtime.model_file import ModelInfo
from lfrt.runtime.spatial import SpatialModel
from lfrt.runtime.tasks import SpatialTask

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")
TASK = SpatialTask((2, 2), 2, (4, 8))


def identity_model():
    device, task = CudaDevice(), SpatialTask((2, 2), 1, (4, 4))
    tiles, results = (device.zeros((2, *task.input_shape), np.float32) for _ in range(2))
    network = GpuNetwork(device, tiles, results, Replay(device.stream, lambda: device.stream.copy(tiles, results)))
    return SpatialModel(network, ModelInfo(task, 0), "identity"), device


@pytest.mark.parametrize(
    ("shape", "dtype", "tiling"),
    [
        ((3, 2, 8, 15, 3), np.uint8, "blended"),  # three tiles overlap in both directions
        ((2, 3, 3, 5, 4), np.uint16, "basiclfsr"),
        ((2, 2, 1, 1, 1), np.float32, "blended"),
        ((2, 2, 2, 70, 2), np.float64, "blended"),
    ],
)
def test_the_gpu_cuts_and_stitches_as_the_cpu_does(shape, dtype, tiling):
    views = noise(shape, dtype)
    on_gpu, on_cpu = (
        model_of(uneven_enlargement, TASK, tiling, 3, device)(views) for device in (CudaDevice(), CpuDevice())
    )
    difference = np.abs(on_gpu.astype(float) - on_cpu)
    assert on_gpu.dtype == dtype and difference.max() <= (1 if views.dtype.kind == "u" else 1e-5)
    assert difference.mean() < 0.02


def test_a_network_that_overflows_is_reported_once():
    results = iter([np.inf, 1])
    model = model_of(lambda tiles: uneven_enlargement(tiles) * next(results), TASK, device=CudaDevice())
    with pytest.raises(LfrtError, match="NaN or infinity"):
        model(views := noise((2, 2, 2, 2, 3), np.uint8))
    assert model(views).any()


def test_overflow_in_a_frame_that_nobody_waited_for_is_reported_later():
    model, device = identity_model()
    source = device.upload(np.full((2, 2, 3, 3, 1), np.inf, np.float32))
    model(source, stream=0)
    device.stream.synchronise()
    with pytest.raises(LfrtError, match="in an earlier frame"):
        model(source, stream=0)


def test_device_arrays_follow_the_callers_stream():
    (model, device), caller, views = identity_model(), Stream(), noise((2, 2, 3, 7, 3), np.uint8)
    source, out = (device.zeros(views.shape, np.uint8) for _ in range(2))
    device.stream.synchronise()
    caller.upload(views, source)
    assert model(source, out=out, stream=caller.handle) is out
    caller.download(out, result := np.empty_like(views))
    assert np.array_equal(result, views)


def test_without_a_stream_the_result_is_complete_and_stays_on_the_device():
    (model, device), views = identity_model(), noise((2, 2, 3, 3, 1), np.uint16)
    result = model(device.upload(views))
    assert result.__cuda_array_interface__["typestr"] == "<u2"
    assert np.array_equal(CudaDevice().download(result), views)


def test_a_frame_on_the_device_neither_allocates_nor_waits(emulated):
    model, device = identity_model()
    source, out = (device.zeros((2, 2, 3, 3, 3), np.uint8) for _ in range(2))
    model(source, out=out)
    before = emulated.calls.copy()
    model(source, out=out, stream=0)
    calls = emulated.calls - before
    assert calls["cuGraphLaunch"] == 1
    assert not [name for name in calls if any(word in name for word in ("Alloc", "Synchronize", "HtoD", "Load"))]


def test_a_host_frame_goes_up_once_and_allocates_nothing(emulated):
    model, _ = identity_model()
    model(views := noise((2, 2, 3, 9, 3), np.uint8))
    before = emulated.calls.copy()
    model(views)
    calls = emulated.calls - before
    assert (calls["cuMemcpyHtoDAsync"], calls["cuMemAlloc"]) == (1, 0)


@pytest.mark.parametrize(
    ("make_out", "message"),
    [
        (lambda device, source: source, "overlaps"),
        (lambda device, source: device.zeros(source.shape, np.float32), "expected uint8"),
        (lambda device, source: np.zeros(source.shape, np.uint8), "on the GPU too"),
    ],
)
def test_a_wrong_out_is_refused(make_out, message):
    model, device = identity_model()
    source = device.zeros((2, 2, 3, 3, 3), np.uint8)
    with pytest.raises(LfrtError, match=message):
        model(source, out=make_out(device, source))


def test_dlpack_capsules_are_read():
    class Producer:
        def __init__(self, array):
            self.__dlpack__ = lambda stream: array.__dlpack__()

    array = noise((4, 2, 3), np.uint16)[1:]
    borrowed, _ = borrow(Producer(array), 7)
    assert (borrowed.address, borrowed.shape, borrowed.dtype) == (array.ctypes.data, (3, 2, 3), np.uint16)
    with pytest.raises(LfrtError, match="not contiguous"):
        borrow(Producer(array.swapaxes(0, 2)), 7)


@pytest.fixture
def torch_on_gpu(real_gpu):
    torch = pytest.importorskip("torch")
    return torch if torch.cuda.is_available() else pytest.skip("needs a CUDA build of PyTorch")


@pytest.mark.parametrize("options", [[], ["--to", "7x7"]])
def test_the_torch_back_end_end_to_end(torch_on_gpu, cli, tmp_path, options):
    np.save(tmp_path / "in.npy", noise((5, 5, 40, 50, 3)))
    for backend in ("torch", "cpu"):
        cli("run", tmp_path / "in.npy", "-o", tmp_path / f"{backend}.npy", "--backend", backend, *options)
    assert np.abs(np.load(tmp_path / "torch.npy") - np.load(tmp_path / "cpu.npy")).max() < 5e-4


def test_torch_tensors_on_a_stream_of_their_own(torch_on_gpu):
    torch, (model, _), views = torch_on_gpu, identity_model(), noise((2, 2, 50, 60, 3), np.uint8)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        source = torch.from_numpy(views).cuda()
        out = model(source, out=torch.empty_like(source), stream=stream)
        assert np.array_equal(out.cpu().numpy(), views)


@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
def test_a_shipped_model_in_fp16(real_gpu, backend, default_model, request):
    if backend == "tensorrt":
        request.getfixturevalue("installed_tensorrt")
    elif "CUDAExecutionProvider" not in pytest.importorskip("onnxruntime").get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    model, views = lfrt.load(backend=backend), noise((5, 5, 40, 50, 3), np.uint8) // 4
    assert model.info.precision == "fp16"
    assert np.abs(model(views).astype(int) - default_model(views)).mean() < 0.3
