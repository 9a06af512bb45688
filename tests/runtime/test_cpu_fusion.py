import os
import platform
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from support.networks import noise, small_raslf
from support.scans import assert_close

from lfrt.export import export_model
from lfrt.kernels.layers_numba import conv_mlp
from lfrt.kernels.simd_product import packed
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.cpu_fusion import fuse
from lfrt.runtime.device import run_on_host
from lfrt.runtime.graph_tools import copied


def fused_kinds(model):
    fuse((model := copied(model)).graph)
    return Counter(node.op_type for node in model.graph.node if node.domain)


@pytest.mark.parametrize(("channels", "scale", "tile"), [(48, 3, (3, 19)), (16, 4, (1, 1))])
def test_fused_layers_compute_what_pytorch_does(channels, scale, tile):
    network = small_raslf(channels=channels, scale=scale, mlp_expansion=1)
    file = export_model(network, tile=tile)
    assert fused_kinds(file.proto) == {"SelectiveScan": 3, "ConvMlp": 3, "Upsampler": 1}
    tiles = noise((3, *file.info.task.input_shape))
    result = run_on_host(CpuNetwork(file.proto), tiles, file.info.task.output_shape)
    assert_close(result, network(torch.tensor(tiles)).detach(), 2e-4)

    conv = next(node for node in file.proto.graph.node if node.op_type == "Conv" and len(node.input) == 3)
    next(attribute for attribute in conv.attribute if attribute.name == "pads").ints[:] = [2, 2, 0, 0]
    assert fused_kinds(file.proto)["ConvMlp"] == 2


def test_gelu_over_its_whole_range():
    x = np.concatenate([np.linspace(-12, 12, 1596), [1e4, -1e4, 0, 1e-20]]).astype(np.float32).reshape(1, 10, 10, 16)
    identity, centre_tap = packed(np.eye(16, dtype=np.float32)), np.eye(10, dtype=np.float32)[:, [4] * 16].copy()
    conv_mlp(x, identity, centre_tap, identity, y := np.empty_like(x))
    assert np.allclose(y, torch.nn.functional.gelu(torch.tensor(x).double()), rtol=3e-7, atol=3e-7)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86")
def test_the_kernels_for_a_narrower_processor_pass_the_reference_sample(tmp_path):
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-m", "lfrt.self_test", "cpu"], env=os.environ | avx2, capture_output=True, check=False
    )
    assert run.stdout.startswith(b"right in fp32"), run.stderr
