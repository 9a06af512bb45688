"""mamba-ssm's interface on lfrt's scan, for training and inference on the CPU or a GPU."""

from lfrt.mamba.functions import causal_conv1d_fn, mamba_inner_fn, mamba_inner_fn_no_out_proj, selective_scan_fn
from lfrt.mamba.layers import Mamba

__all__ = ["Mamba", "causal_conv1d_fn", "mamba_inner_fn", "mamba_inner_fn_no_out_proj", "selective_scan_fn"]
