"""NVIDIA GPUs through the driver API alone: memory, streams, graphs and lfrt's kernels."""
