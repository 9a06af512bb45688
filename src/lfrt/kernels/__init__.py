"""Each operator's plain definition, Numba kernel (CPU) and Triton kernel (GPU)."""
