"""The models that come with lfrt, each as a checkpoint and as ONNX."""

from pathlib import Path

DEFAULT_MODEL = "raslf-tiny-x4"
DEFAULT_SYNTHESIS = "lfeifasr-tiny"
X4_MODELS = {DEFAULT_MODEL: (5, 5), "raslf-tiny-x4-3x3": (3, 3)}  # with their grids, the largest first
_FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.safetensors"))


def checkpoint_path(name: str) -> Path:
    return _FOLDER / f"{name}.safetensors"


def onnx_path(name: str, precision: str) -> Path:
    return _FOLDER / f"{name}.{precision}.onnx"
