import json
import logging
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import onnx
import pytest
from support.graphs import with_a_broken_scan
from support.networks import noise, small_export
from support.scans import Problem, assert_close

import lfrt
from lfrt.errors import LfrtError
from lfrt.runtime import cuda_backend
from lfrt.runtime.cuda.arrays import allocate
from lfrt.runtime.cuda.device import CudaDevice
from lfrt.runtime.tensorrt import engines
from lfrt.runtime.tensorrt.builder import WorkspaceError
from lfrt.runtime.tensorrt.engine_file import metadata_path
from lfrt.runtime.tensorrt.library import Library

pytest.importorskip("onnxscript")
VIEWS = noise((2, 2, 2, 3, 3))


@pytest.fixture(autouse=True)
def single_tiles(monkeypatch):
    for module in (engines, cuda_backend):
        monkeypatch.setattr(module, "tile_batch", lambda *_, **__: 1)


@pytest.fixture
def model_path(tmp_path):
    (path := tmp_path / "small.onnx").write_bytes(small_export().serialise())
    return path


@pytest.fixture
def builds(monkeypatch):
    made, build_plan = [], engines.build_plan
    monkeypatch.setattr(engines, "build_plan", lambda *arguments: made.append(1) or build_plan(*arguments))
    return made


def cached_plans():
    return list(engines.cache_folder().glob("*.engine"))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_plugin_through_its_whole_life(emulated, tensorrt, dtype):
    problem, device = Problem(("hwuv", "-whvu"), (1, 1, 5, 7), states=8), CudaDevice()
    operands = problem.operands(dtype)
    y, attributes = allocate(operands[0].shape, np.float32), {**vars(problem.order), "multiprocessors": 132}
    on_device = [device.upload(each) for each in operands]
    tensorrt.trt.plugin_life(attributes, on_device, y, device.stream.handle)()
    assert_close(device.download(y), problem.by_loop(operands))


@pytest.mark.skipif(np.__version__ < "2", reason="needs NumPy 2")
def test_bindings_that_garble_a_plugins_fields_are_refused(emulated, bindings):
    with pytest.raises(LfrtError, match="pip install 'numpy<2'"):
        Library(bindings(10))


def test_build_writes_an_engine_that_runs(tensorrt, cli, model_path):
    cli("build", model_path)
    engine = model_path.with_suffix(".engine")
    assert json.loads(cli("info", engine, "--json"))["tensorrt"] == tensorrt.version
    assert_close(lfrt.load(engine)(VIEWS), lfrt.load(model_path, "cpu")(VIEWS), 1e-4)


def test_the_builder_gets_no_tf32_a_workspace_cap_and_the_timing_cache(emulated, tensorrt, cli, model_path):
    cli("build", model_path)
    cli("build", model_path, "--workspace", 64)
    trt = tensorrt.trt
    assert [settings[trt.MemoryPoolType.WORKSPACE] for settings in trt.builds[-2:]] == [2**30, 2**26]
    assert trt.builds[-1][trt.BuilderFlag.TF32] is False
    assert next(engines.cache_folder().glob("*.timings")).read_bytes() == b".."


def test_the_cache_builds_once_for_two_loaders_and_again_when_truncated(tensorrt, model_path, builds):
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(partial(lfrt.load, model_path), ["tensorrt"] * 2))
    assert len(builds) == 1 and models[1].backend == "tensorrt"
    (plan,) = cached_plans()
    plan.write_bytes(plan.read_bytes()[:100])
    lfrt.load(model_path, "tensorrt")
    assert len(builds) == 2 and plan.stat().st_size > 100


def test_another_tensorrt_rebuilds_the_cache_and_refuses_a_file(tensorrt, cli, model_path, builds, monkeypatch):
    cli("build", model_path)
    lfrt.load(model_path, "tensorrt")
    old = tensorrt.version
    monkeypatch.setattr(tensorrt, "version", "TensorRT 99.0")
    with pytest.raises(LfrtError, match=f"built with {old}, but this is TensorRT 99.0"):
        lfrt.load(model_path.with_suffix(".engine"))
    lfrt.load(model_path, "tensorrt")
    assert len(builds) == 3


def test_an_engine_apart_from_its_metadata_is_refused(tensorrt, cli, model_path):
    cli("build", model_path)
    (engine := model_path.with_suffix(".engine")).write_bytes(b"another plan")
    with pytest.raises(LfrtError, match="truncated, or is not the engine"):
        lfrt.load(engine)
    metadata_path(engine).unlink()
    with pytest.raises(LfrtError, match="needs both its files"):
        lfrt.load(engine)


def test_an_engine_that_fails_the_reference_sample_is_never_kept(tensorrt, cli, model_path):
    onnx.save(with_a_broken_scan(onnx.load(model_path)), model_path)
    assert "differs from its reference sample" in cli("build", model_path, fails=True)
    with pytest.raises(LfrtError, match="differs from its reference sample"):
        lfrt.load(model_path, "tensorrt")
    assert not cached_plans() and not list(model_path.parent.glob("small.engine*"))


def test_a_batch_that_does_not_fit_becomes_single_tiles(tensorrt, cli, model_path, monkeypatch):
    build_plan = engines.build_plan

    def cramped(library, graph, facts, options, *rest):
        if options.batch > 1:
            raise WorkspaceError("out of memory")
        return build_plan(library, graph, facts, options, *rest)

    monkeypatch.setattr(engines, "build_plan", cramped)
    cli("build", model_path, "--batch", 5)
    assert json.loads(cli("info", model_path.with_suffix(".engine"), "--json"))["batch"] == 1


def test_an_unwritable_cache_only_costs_time(tensorrt, model_path, monkeypatch, caplog):
    monkeypatch.setattr(engines, "cache_folder", lambda: model_path / "not a folder")
    assert lfrt.load(model_path, "tensorrt").backend == "tensorrt"
    assert "built again next time" in caplog.text


def test_ctrl_c_stops_the_build(tensorrt, model_path):
    survived = []

    def interrupt(done, total):
        signal.raise_signal(signal.SIGINT)
        survived.append(done)  # raised in a callback, it would be lost

    with pytest.raises(KeyboardInterrupt):
        lfrt.load(model_path, "tensorrt", progress=interrupt)
    assert survived and not cached_plans() and signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("is_error", [True, False])
def test_the_parsers_complaint_is_quoted(emulated, tensorrt, model_path, is_error):
    model = onnx.load(model_path)
    (model if is_error else model.graph).doc_string = "a bad node: its zero point is UINT8"  # the stand-in's cue
    onnx.save(model, model_path)
    with pytest.raises(LfrtError, match=r"the model.*: a bad node"):
        lfrt.load(model_path, "tensorrt")


def test_a_tensorrt_that_cannot_start_is_one_message(emulated, tensorrt):
    with pytest.raises(LfrtError, match="could not start"):
        tensorrt.start(tensorrt.trt.bindings.Builder)  # the real class, with no library behind it


def test_view_synthesis_gets_an_engine_for_each_size(tensorrt):
    views = noise((1, 3, 3, 10, 3)) / 4
    on_gpu, on_cpu = (lfrt.load("lfeifasr-tiny", backend)(views, to=(1, 5)) for backend in ("tensorrt", "cpu"))
    assert_close(on_gpu, on_cpu, 2e-2)
    assert len(cached_plans()) == 2


def test_the_cuda_back_end_orders_its_pieces_and_scans(emulated, model_path, monkeypatch):
    from support.emulated_tensorrt import DeferredSession

    monkeypatch.setattr(cuda_backend, "check_installed", lambda: None)
    monkeypatch.setattr(cuda_backend, "open_session", partial(DeferredSession, emulated))
    assert_close(lfrt.load(model_path, "cuda")(VIEWS), lfrt.load(model_path, "cpu")(VIEWS), 1e-4)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_runtime_may_not_fall_to_the_cpu(emulated, model_path, monkeypatch):
    monkeypatch.setattr(cuda_backend, "check_installed", lambda: None)
    with pytest.raises(LfrtError, match="would run on the CPU"):
        lfrt.load(model_path, "cuda")


def test_auto_takes_tensorrt_and_explains_when_it_cannot(emulated, tensorrt, model_path, monkeypatch, caplog):
    monkeypatch.setattr("lfrt.runtime.backends.has_driver", lambda: True)
    assert lfrt.load(model_path).backend == "tensorrt"
    emulated.refused["cuMemAlloc"] = 2
    with caplog.at_level(logging.WARNING):
        assert lfrt.load(model_path).backend == "cpu"
    assert "using the cpu back end" in caplog.text and "OUT_OF_MEMORY" in caplog.text
