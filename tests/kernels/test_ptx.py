import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lfrt.kernels.make_ptx import shipped_variants
from lfrt.kernels.ptx_variants import FOLDER, compiled

triton = pytest.importorskip("triton")
OLD_PTXAS = Path(triton.__file__).parent / "backends/nvidia/bin/ptxas"  # CUDA 12
NEW_PTXAS = Path(sys.prefix) / "ptxas/nvidia/cu13/bin/ptxas"
SHARED_MEMORY = 48 * 1024  # what every GPU gives a kernel that does not ask for more


def compiling(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    return subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True, text=True)


def test_the_shipped_ptx_is_fresh(tmp_path):
    if not triton.__version__.startswith("3.6."):
        pytest.skip("the shipped PTX comes from Triton 3.6")
    compiling("-m", "lfrt.kernels.make_ptx", tmp_path)
    contents = [{path.name: path.read_text() for path in folder.iterdir()} for folder in (tmp_path, FOLDER)]
    assert contents[0] == contents[1], "run `make ptx`"


@pytest.mark.parametrize("gpu", [80, 86, 87, 89, 90, 110, 120])
def test_it_assembles_without_spills(gpu):
    assembler = NEW_PTXAS if gpu >= 100 else OLD_PTXAS
    if not assembler.exists():
        pytest.skip("`make test` installs CUDA 13's assembler")
    for variant in shipped_variants():
        command = [assembler, "-v", f"-arch=sm_{gpu}", FOLDER / f"{variant.name}.ptx", "-o", os.devnull]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        assert " 0 bytes spill stores, 0 bytes spill loads" in report, variant.name
        assert compiled(variant).shared_bytes <= SHARED_MEMORY


def test_jetpack_6_can_read_it_and_it_names_no_file():
    for variant in shipped_variants():
        ptx = compiled(variant).ptx
        assert ".version 8.0\n.target sm_80\n" in ptx and ".file" not in ptx


def test_a_scan_thread_keeps_to_its_registers_and_loads_vectors():
    for variant in shipped_variants():
        if "STATES" in dict(variant.constants):
            ptx = compiled(variant).ptx
            assert not re.search(r"shfl|\.shared\.\w+\.|bar\.", ptx), variant.name
            assert "ld.global.v" in ptx or dict(variant.constants)["STATES"] == 1


def test_backward_kernels_and_other_sizes_compile():
    script = """
from collections import defaultdict
from lfrt.kernels.ptx_variants import Variant, compiled
from lfrt.kernels.scan_operands import ScanSizes
from lfrt.kernels.scan_plan import plan_backward, plan_forward
for sizes in ScanSizes(1, 1024, 64, 1, 4, 16), ScanSizes(1, 1024, 37, 1, 9, 3):
    for launch in plan_forward(sizes, 1024, 8).launches + plan_backward(sizes, 1024, 8).launches:
        print(compiled(Variant.of(launch, defaultdict(lambda: "float32", table="int32"))).entry)
"""
    entries = compiling("-c", script).stdout.split()
    assert set(entries) == {"chunk_ends", "carry", "outputs", "chunk_adjoints", "gradients"}
