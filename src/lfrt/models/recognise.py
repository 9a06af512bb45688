"""From a state dict's names and shapes to the network that it belongs to."""

import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from lfrt.errors import LfrtError
from lfrt.models import settings
from lfrt.models.blocks import mixer_name
from lfrt.models.config import LfeifasrConfig, RaslfConfig, implied_layout
from lfrt.models.fit import check_fit
from lfrt.models.lfeifasr import Lfeifasr
from lfrt.models.raslf import Raslf

Network = Raslf | Lfeifasr
Tensors = Mapping[str, Tensor]


class Architecture(NamedTuple):
    name: str
    first_key: str  # by which it is recognised
    unused: tuple[str, ...]  # upstream stores these, but inference never reads them
    build: Callable[[Tensors], Network]


def recognise(tensors: Tensors) -> Network:
    """The network with these weights, in evaluation mode. Every tensor must fit."""
    # A training framework keeps the network under a name of its own, such as "net.".
    found = [
        (architecture, key.removesuffix(architecture.first_key))
        for architecture in ARCHITECTURES
        for key in tensors
        if key.endswith(architecture.first_key)
    ]
    if not found:
        expected = " or ".join(f"{each.first_key} ({each.name})" for each in ARCHITECTURES)
        raise LfrtError(
            f"its tensors ({', '.join([*tensors][:2])}, ...) are of no network that lfrt knows; "
            f"expected {expected}, or else --model-file"
        )
    if len(found) > 1:
        raise LfrtError(f"it holds several networks, under {[prefix for _, prefix in found]}; save one on its own")
    architecture, prefix = found[0]
    tensors = {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        network = architecture.build(tensors)

    expected_tensors = dict(network.named_parameters())
    unused = {settings.KEY, *architecture.unused}
    used = {key: value for key, value in tensors.items() if key.split(".")[0] not in unused}
    check_fit(used, expected_tensors, architecture.name)
    network.load_state_dict({**network.state_dict(), **used})
    return network.eval()


def _shape(tensors: Tensors, key: str, dimensions: int) -> torch.Size:
    if key not in tensors:
        raise LfrtError(f"{key} is missing; expected a tensor of {dimensions} dimensions")
    if tensors[key].ndim != dimensions or not tensors[key].numel():
        raise LfrtError(f"{key} has shape {tuple(tensors[key].shape)}; expected {dimensions} dimensions")
    return tensors[key].shape


def _count(tensors: Tensors, container: str) -> int:
    """The number of modules in a list."""
    matches = (re.match(rf"{re.escape(container)}\.(\d+)\.", key) for key in tensors)
    return len({match[1] for match in matches if match})


def _raslf(tensors: Tensors) -> Raslf:
    mixers = [f"layers.{position}.blocks.0.{mixer_name(position)}" for position in range(3)]
    channels = _shape(tensors, "conv_init0.0.weight", 5)[0]
    is_l2fmamba = f"{mixers[0]}.conv2d.weight" in tensors
    path_counts = tuple(_shape(tensors, f"{mixer}.x_proj_weight", 3)[0] for mixer in mixers)
    layout = implied_layout(_shape(tensors, "ang_embed", 5)[2], path_counts, is_l2fmamba)

    def per_channel(key: str, dimensions: int) -> int:
        return max(1, round(_shape(tensors, key, dimensions)[0] / channels))

    config = RaslfConfig(
        scale=round(math.sqrt(per_channel("upsampling.0.weight", 4))),
        channels=channels,
        groups=math.ceil(_count(tensors, "layers") / 3),
        states=_shape(tensors, f"{mixers[0]}.A_logs", 2)[1],
        scan_expansion=per_channel(f"{mixers[0]}.out_norm.weight", 1),
        mlp_expansion=per_channel("layers.0.blocks.0.mlp.fc1.weight", 2),
        conv_before_sai_scan=is_l2fmamba,
        aggregation="dual_anchor" if "daa.spatial" in tensors else "concatenate",
        **layout | settings.stored_settings(tensors, set(layout)),
    )
    return Raslf(config)


def _lfeifasr(tensors: Tensors) -> Lfeifasr:
    hidden_layers = range(_count(tensors, "imnet.layers") - 1)
    skip_conv = "encoder.skip_conv.weight"
    config = LfeifasrConfig(
        channels=_shape(tensors, "encoder.SFENet1.weight", 4)[0],
        growth=_shape(tensors, "encoder.RDBs.0.convs.0.conv.weight", 4)[0],
        blocks=_count(tensors, "encoder.RDBs"),
        convolutions=_count(tensors, "encoder.RDBs.0.convs"),
        neighbours=_shape(tensors, skip_conv, 4)[2] // 2 if skip_conv in tensors else 0,
        decoder=tuple(_shape(tensors, f"imnet.layers.{2 * index}.weight", 2)[0] for index in hidden_layers),
        **settings.stored_settings(tensors, {"true_positions", "linear_skip"}),
    )
    return Lfeifasr(config)


ARCHITECTURES = (
    Architecture("RASLF or L2FMamba", "conv_init0.0.weight", ("mask_token",), _raslf),
    Architecture("LFEIFASR", "encoder.SFENet1.weight", ("deconv_H2_W2", "deconv_H4_W4", "shrinking"), _lfeifasr),
)
