"""Ways to run a batch of RASLF's tiles on the CPU, in FP32, each with all cores."""

import ctypes
import tempfile
from functools import partial

import numpy as np
import onnx.inliner
import onnxruntime
import openvino
import torch
from mamba_reference import reference_functions
from torch_peers import chunked, with_reordering, with_scan

from lfrt.kernels.scan_torch import selective_scan
from lfrt.threads import parallel_map


def keep_freed_memory():
    """By default, glibc hands each large tensor back to the system, and PyTorch pays for its pages again."""
    trim_threshold, most_mappings, libc = -1, -4, ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)
    libc.mallopt(most_mappings, 0)


def onnx_runtime_ways(file):
    options, content = onnxruntime.SessionOptions(), file.serialise()
    options.intra_op_num_threads = 1
    threaded, single = onnxruntime.InferenceSession(content), onnxruntime.InferenceSession(content, options)
    return {
        "ONNX Runtime, its own threads": lambda tiles: threaded.run(None, {"tiles": tiles})[0],
        "ONNX Runtime, a tile on each core": lambda tiles: np.concatenate(
            parallel_map(lambda tile: single.run(None, {"tiles": tile[None]})[0], tiles)
        ),
    }


def _simplified(file):
    """For one tile, with the scans' bodies inlined and their index arithmetic done. OpenVINO takes nothing less."""
    model, options = onnx.inliner.inline_local_functions(file.proto), onnxruntime.SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.NamedTemporaryFile(suffix=".onnx") as simpler:
        options.optimized_model_filepath = simpler.name
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        return simpler.read()


def openvino_ways(file):
    core = openvino.Core()
    model = core.read_model(_simplified(file))
    threaded, streams = (
        core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32", **settings})
        for settings in ({"PERFORMANCE_HINT": "LATENCY"}, {"NUM_STREAMS": torch.get_num_threads()})
    )
    requests = [streams.create_infer_request() for _ in range(torch.get_num_threads())]
    return {
        "OpenVINO, its own threads": lambda tiles: np.concatenate([threaded(tile[None])[0] for tile in tiles]),
        "OpenVINO, a tile on each core": lambda tiles: np.concatenate(
            parallel_map(lambda index: requests[index].infer(tiles[index][None])[0], range(len(tiles)))
        ),
    }


def _in_torch(network, scan, batch, tiles):
    with torch.no_grad(), with_scan(scan):
        return torch.cat([network(some) for some in torch.from_numpy(tiles).split(batch)]).numpy()


def torch_ways(network):
    """lfrt's scan divides a batch among the cores. The others gain nothing from a batch."""
    torch._dynamo.config.recompile_limit = 64
    compiled, cores = torch.compile(network, dynamic=False), torch.get_num_threads()
    compiled_scan = torch.compiler.disable(chunked(partial(torch.compile, dynamic=False)), recursive=True)
    reference = with_reordering(reference_functions()["selective_scan_ref"])
    return {
        "PyTorch, mamba-ssm's reference scan": partial(_in_torch, network, reference, 1),
        "PyTorch, a chunked scan": partial(_in_torch, network, chunked(), 1),
        "torch.compile, a chunked scan": partial(_in_torch, compiled, compiled_scan, 1),
        "PyTorch on lfrt's scan": partial(_in_torch, network, selective_scan, cores),
        "torch.compile on lfrt's scan": partial(_in_torch, compiled, selective_scan, cores),
    }
