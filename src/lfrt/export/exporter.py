"""The steps of an export, in order."""

import copy
from dataclasses import replace
from pathlib import Path

import onnx

from lfrt.describe import describe
from lfrt.export.finish import finish
from lfrt.export.fold_constants import fold_constants
from lfrt.export.fp16 import to_fp16
from lfrt.export.ranges import measure_peaks
from lfrt.export.trace import trace
from lfrt.export.trial_tiles import trial_tiles
from lfrt.export.verify import Verifier
from lfrt.files import replacing
from lfrt.models import Network
from lfrt.runtime.choices import Precision, check_choice
from lfrt.runtime.model_file import ModelFile, ModelInfo, specialised


def export_model(
    network: Network, *, precision: Precision = "fp32", tile: int | tuple[int, int] | None = None
) -> ModelFile:
    """The network as a verified model, in memory. `tile` is the size of a view's tile, (rows, columns)."""
    check_choice("precision", precision, Precision)
    info = describe(network, (tile, tile) if isinstance(tile, int) else tile)
    module = copy.deepcopy(network).cpu().float().eval()
    verifier = Verifier(module, info.task, trial_tiles(info.task, precision))
    traced = trace(module, info.task)
    fold_constants(traced)
    proto = finish(traced)
    if precision == "fp16":
        proto = to_fp16(proto, measure_peaks(specialised(proto, info.task), verifier.tiles))
    onnx.checker.check_model(proto, full_check=True)
    reference = verifier.check(specialised(proto, info.task), precision)
    return ModelFile(proto, replace(info, precision=precision, reference=reference))


def export(
    network: Network,
    path: str | Path,
    *,
    precision: Precision = "fp32",
    tile: int | tuple[int, int] | None = None,
) -> ModelInfo:
    """Writes the network as one .onnx file, once it has been checked against PyTorch."""
    with replacing(Path(path)) as staged:
        model = export_model(network, precision=precision, tile=tile)
        staged.write_bytes(model.serialise())
    return model.info
