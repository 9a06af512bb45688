"""From PyTorch to a verified ONNX file."""

from lfrt.export.exporter import export, export_model

__all__ = ["export", "export_model"]
