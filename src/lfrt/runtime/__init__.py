"""Runs exported models: the model file, tiling, the pipeline and the back ends. None of it needs PyTorch."""
