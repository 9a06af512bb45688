import os
import platform
import subprocess
import sys

import pytest
import torch
from support.fusion import fused_kinds
from support.networks import noise, small_raslf
from support.scans import assert_close

from lfrt import shipped
from lfrt.export import export_model
from lfrt.loading import load_file
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.device import run_on_host


@pytest.mark.parametrize(("channels", "scale", "tile"), [(48, 3, (3, 19)), (16, 4, (1, 1))])
def test_fused_layers_compute_what_pytorch_does(channels, scale, tile):
    network = small_raslf(channels=channels, scale=scale, mlp_expansion=1)
    file = export_model(network, tile=tile)
    assert fused_kinds(file.proto)["Upsampler"] == 1
    tiles = noise((3, *file.info.task.input_shape))
    result = run_on_host(CpuNetwork(file.proto), tiles, file.info.task.output_shape)
    assert_close(result, network(torch.tensor(tiles)).detach(), 2e-4)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_block_of_raslf_is_one_scan_and_one_program(precision):
    kinds = fused_kinds(load_file(shipped.DEFAULT_MODEL, precision).proto)
    assert (kinds["Scan"], kinds["WinogradConvolution"], kinds["Upsampler"]) == (6, 4, 1)
    assert kinds["LineProgram"] <= 11 and kinds.total() < 32


def test_the_result_does_not_depend_on_the_number_of_threads():
    file = load_file(shipped.DEFAULT_MODEL)
    task = file.info.task
    alone, *divided = (
        run_on_host(CpuNetwork(file.proto, count), task.probe(0), task.output_shape) for count in (1, 2, 7)
    )
    assert all((each == alone).all() for each in divided)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86")
def test_the_kernels_for_a_narrower_processor_pass_the_reference_sample(tmp_path):
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-m", "lfrt.self_test", "cpu"], env=os.environ | avx2, capture_output=True, check=False
    )
    assert run.stdout.startswith(b"right in fp32"), run.stderr
