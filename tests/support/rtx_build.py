"""Builds an .onnx file for an 8 GB Orin's figures with the real TensorRT-RTX, which needs no GPU.

It runs as a program of its own, since that builder can abort.
"""

import json
import sys
from pathlib import Path

from lfrt.runtime.cuda.driver import GpuFacts
from lfrt.runtime.model_file import ModelFile, specialised
from lfrt.runtime.tensorrt.builder import BuildOptions, build_plan, default_workspace
from lfrt.runtime.tensorrt.library import library

if __name__ == "__main__":
    file, orin, steps = ModelFile.read(Path(sys.argv[1])), GpuFacts("Orin", 87, 8, 8 * 2**30, 12060), []
    graph, options = specialised(file.proto, file.info.task), BuildOptions(2, default_workspace(orin))
    plan = build_plan(library(), graph, orin, options, progress=lambda *step: steps.append(step))
    facts = {"plugins": plan.count(b"multiprocessors"), "steps": len(steps), "torch": "torch" in sys.modules}
    print(json.dumps(facts | {"bytes": len(plan), "complaints": library().errors + library().warnings}))
