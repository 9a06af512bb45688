"""What `lfrt doctor` finds."""

import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from lfrt.errors import LfrtError
from lfrt.runtime import cuda_backend
from lfrt.runtime.cuda.driver import gpu, has_driver
from lfrt.runtime.tensorrt.library import library

TEGRA_RELEASE = Path("/etc/nv_tegra_release")
_JETPACKS = {35: 5, 36: 6}  # by Jetson Linux release; later ones are JetPack 7


@dataclass(frozen=True)
class Finding:
    subject: str
    works: bool
    detail: str
    remedy: str = ""  # a command, to run in lfrt's folder


def diagnose() -> Iterator[Finding]:
    yield Finding("lfrt", True, f"{metadata.version('lfrt')}, Python {platform.python_version()}, {platform.machine()}")
    jetpack = _jetpack()
    if jetpack:
        supported = jetpack >= 6
        yield Finding("JetPack", supported, str(jetpack), "" if supported else "flash JetPack 6.1 or later")
    extra = f"pip install '.[{f'jetpack{jetpack}' if jetpack else 'tensorrt'}]'"
    yield (found_gpu := _gpu(extra))
    yield (found_tensorrt := _tensorrt(jetpack, extra))
    yield (found_runtime := _onnx_runtime(jetpack))
    yield (found_torch := _torch())

    needs = {
        "tensorrt": [found_gpu, found_tensorrt],
        "cuda": [found_gpu, found_runtime],
        "cpu": [],
        "torch": [found_torch],
    }
    for backend, needed in needs.items():
        if missing := [finding.subject for finding in needed if not finding.works]:
            yield Finding(f"{backend} back end", False, f"needs {' and '.join(missing)}")
        else:
            yield _self_test(backend)


def _jetpack() -> int | None:
    release = re.match(r"# R(\d+)", TEGRA_RELEASE.read_text()) if TEGRA_RELEASE.exists() else None
    return _JETPACKS.get(max(35, int(release[1])), 7) if release else None


def _gpu(extra: str) -> Finding:
    if not has_driver():
        return Finding("GPU", False, "no NVIDIA driver", "if there is an NVIDIA GPU: sudo ubuntu-drivers install")
    if not _version("cuda-bindings"):
        return Finding("GPU", False, "there is a driver, but cuda-bindings is not installed", extra)
    try:
        facts = gpu().facts
    except LfrtError as error:
        return Finding("GPU", False, str(error))
    driver = f"driver for CUDA {facts.driver // 1000}.{facts.driver % 1000 // 10}"
    return Finding("GPU", True, f"{facts.name}, sm_{facts.capability}, {facts.memory / 2**30:.1f} GiB, {driver}")


def _tensorrt(jetpack: int | None, extra: str) -> Finding:
    try:
        return Finding("TensorRT", True, library().version)
    except LfrtError as error:
        on_jetson = (
            f"sudo apt install nvidia-jetpack && python3 -m venv --system-site-packages {shlex.quote(sys.prefix)}"
        )
        return Finding(
            "TensorRT", False, str(error).partition("; ")[0], _command(error) or (on_jetson if jetpack else extra)
        )


def _onnx_runtime(jetpack: int | None) -> Finding:
    subject = "onnxruntime-gpu"
    try:
        cuda_backend.check_installed()
    except LfrtError as error:
        if jetpack:
            return Finding(subject, False, "not made for Jetson, which uses the tensorrt back end")
        return Finding(subject, False, str(error).partition("; ")[0], _command(error))
    return Finding(subject, True, _version(subject))


def _torch() -> Finding:
    if version := _version("torch"):
        return Finding("PyTorch", True, version)
    return Finding(
        "PyTorch", False, "not installed; only checkpoints, export and training need it", "pip install '.[export]'"
    )


def _self_test(backend: str) -> Finding:
    """In a process of its own, since a broken GPU library can abort."""
    run = subprocess.run([sys.executable, "-m", "lfrt.self_test", backend], capture_output=True, text=True, check=False)
    if run.returncode:
        last_words = run.stderr.strip().splitlines() or [f"it ended with status {run.returncode}"]
        return Finding(f"{backend} back end", False, last_words[-1])
    return Finding(f"{backend} back end", True, run.stdout.strip().splitlines()[-1])


def _command(error: LfrtError) -> str:
    return str(error).partition("; run: ")[2]


def _version(distribution: str) -> str:
    return next((found.version for found in metadata.distributions(name=distribution)), "")
