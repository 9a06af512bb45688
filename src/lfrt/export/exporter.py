"""The steps of an export, in order."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import torch

from lfrt.describe import describe
from lfrt.errors import LfrtError
from lfrt.export.finish import finish
from lfrt.export.fold_constants import fold_constants
from lfrt.export.fp16 import to_fp16
from lfrt.export.randomness import no_randomness
from lfrt.export.ranges import measure_peaks
from lfrt.export.trace import trace
from lfrt.export.trial_tiles import trial_tiles
from lfrt.export.verify import Verifier
from lfrt.files import replacing
from lfrt.mamba.stand_ins import mamba_stand_ins
from lfrt.models import Lfeifasr, Network, Raslf
from lfrt.models.adapt import with_grid
from lfrt.models.user_network import UserNetwork, explaining
from lfrt.models.without_cuda import without_cuda
from lfrt.runtime.choices import Precision, check_choice
from lfrt.runtime.model_file import ModelFile, ModelInfo, specialised

Pair = tuple[int, int]


def export_model(
    network: torch.nn.Module, *, precision: Precision = "fp32", tile: int | Pair | None = None, grid: Pair | None = None
) -> ModelFile:
    """The network as a verified model, in memory. `tile` is the size of a view's tile, (rows, columns)."""
    check_choice("precision", precision, Precision)
    if precision == "int8":
        raise LfrtError("INT8 needs light fields; export in fp32, and pass the result to lfrt.calibration.calibrate")
    module = _exportable(network, grid)
    with without_cuda(module):
        with no_randomness(), explaining("running the network"):
            info = describe(module, (tile, tile) if isinstance(tile, int) else tile)
        with explaining("running the network"):
            verifier = Verifier(module, info.task, trial_tiles(info.task, precision))
    with mamba_stand_ins(module), explaining("tracing the network"):
        traced = trace(module, info.task)
    proto = finish(fold_constants(traced))
    if precision == "fp16":
        proto = to_fp16(proto, measure_peaks(specialised(proto, info.task), verifier.tiles))
    onnx.checker.check_model(proto, full_check=True)
    reference = verifier.check(specialised(proto, info.task), precision)
    return ModelFile(proto, replace(info, precision=precision, reference=reference))


def export(network: torch.nn.Module, path: str | Path, **options: Any) -> ModelInfo:
    """Writes the network as one .onnx file, once it agrees with PyTorch. `options` are `export_model`'s."""
    with replacing(Path(path)) as staged:
        model = export_model(network, **options)
        staged.write_bytes(model.serialise())
    return model.info


def _exportable(network: torch.nn.Module, grid: Pair | None) -> Network | UserNetwork:
    """A copy, so that the caller's module keeps its device, its type and its mode."""
    if isinstance(network, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        network = network.module
    with explaining("copying the network"):
        # deepcopy refuses computed tensors, such as weight_norm's; `forward` computes them again.
        tensors = (value for layer in network.modules() for value in vars(layer).values() if torch.is_tensor(value))
        module = copy.deepcopy(network, {id(each): each.detach().clone() for each in tensors if not each.is_leaf})
    if isinstance(module, Lfeifasr) and grid:
        raise LfrtError("one view-synthesis model serves every grid; leave out --grid")
    if isinstance(module, Raslf) and grid:
        module = with_grid(module, grid)
    known = module if isinstance(module, Raslf | Lfeifasr | UserNetwork) else UserNetwork(module, grid)
    return known.cpu().float().eval().requires_grad_(False)
