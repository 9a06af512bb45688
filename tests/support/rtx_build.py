"""Builds an .onnx file for an 8 GB Orin's figures with the real TensorRT-RTX, which needs no GPU.

It runs as a program of its own, since that builder can abort.
"""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

from lfrt.runtime.cuda.driver import GpuFacts
from lfrt.runtime.cuda.network import tile_batch
from lfrt.runtime.model_file import ModelFile, specialised
from lfrt.runtime.tensorrt.builder import BuildOptions, build_plan, default_workspace
from lfrt.runtime.tensorrt.library import library


def in_a_new_process(path):
    import pytest

    if not importlib.util.find_spec("tensorrt_rtx"):
        pytest.skip("needs TensorRT-RTX")
    run = subprocess.run([sys.executable, __file__, path], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    facts = json.loads(run.stdout.splitlines()[-1])
    assert not facts["complaints"]
    return facts


if __name__ == "__main__":
    file, orin, steps = ModelFile.read(Path(sys.argv[1])), GpuFacts("Orin", 87, 8, 8 * 2**30, 12060), []
    graph, options = (
        specialised(file.proto, file.info.task),
        BuildOptions(tile_batch(file.info.task, orin), default_workspace(orin)),
    )
    plan = build_plan(library(), graph, orin, options, progress=lambda *_: steps.append([*library().warnings]))
    facts = {"plugins": plan.count(b"multiprocessors"), "steps": len(steps), "torch": "torch" in sys.modules}
    # The warnings that stand at the first step are the parser's.
    print(json.dumps(facts | {"bytes": len(plan), "complaints": library().errors + steps[0]}))
