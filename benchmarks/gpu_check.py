"""Every GPU test and benchmark that the installed packages allow, in one JSON report.

Each part is a process of its own with a share of the time, so one that hangs or crashes costs only itself.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

from measuring import machine, rounded

from lfrt.errors import LfrtError
from lfrt.runtime.cuda.driver import gpu

ROOT = Path(__file__).parents[1]
SECONDS = 460
LONGEST_PART = 150
# The most telling first.
PARTS = {
    "launcher tests": ["tests/gpu/test_launcher.py"],
    "pipeline tests": ["tests/gpu/test_gpu_pipeline.py"],
    "scans": None,
    "torch": None,
    "mamba": None,
    "paper": None,
    "Triton tests": ["tests/kernels/test_scan.py", "-k", "triton or opcheck"],
    "mamba-ssm tests": ["tests/mamba", "-k", "cuda_kernel"],
    "engine tests": ["tests/gpu/test_engines.py"],
    "tensorrt": None,
    "cuda": None,
}


def python(arguments, seconds):
    command = [sys.executable, "-u", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=seconds, check=False)


def run_tests(selection, seconds):
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.xml"
        run = python(["-m", "pytest", "-v", "-p", "no:cacheprovider", f"--junitxml={results}", *selection], seconds)
        if not results.exists():
            return {"failed": {"pytest": run.stderr[-2000:]}}
        report = {"passed": [], "skipped": {}, "failed": {}}
        for case in ElementTree.parse(results).iter("testcase"):
            if (outcome := next(iter(case), None)) is None:
                report["passed"].append(case.get("name"))
            else:
                report["skipped" if outcome.tag == "skipped" else "failed"][case.get("name")] = outcome.get("message")
        return report


def run_benchmark(name, seconds):
    run = python(["benchmarks/gpu.py", name], seconds)
    if not run.returncode:
        return json.loads(run.stdout.splitlines()[-1])
    return {"failed": run.stderr[-2000:].strip() or f"status {run.returncode}"}


def speed_ups(report):
    """Over mamba-ssm, for whatever was measured on both sides."""
    scans, mamba, paper = (report.get(name, {}) for name in ("scans", "mamba", "paper"))
    ratios = {
        f"scan {name}": mamba[name]["ms"] / own["ms"]
        for name, own in scans.items()
        if isinstance(own, dict) and name in mamba
    }
    for backend, form in itertools.product(("tensorrt", "cuda", "torch"), ("fp32", "fp16 graph")):
        if form in paper and (own := report.get(backend, {}).get("raslf-x4")):
            ratios[f"a tile on {backend}, over {form}"] = paper[form] / own["ms per tile"]
    return rounded(ratios)


def check(path):
    deadline = time.monotonic() + SECONDS
    report = {"gpu": asdict(gpu().facts), "machine": machine(), "tf32": False}
    for name, tests in PARTS.items():
        seconds = min(LONGEST_PART, deadline - time.monotonic())
        try:
            report[name] = run_tests(tests, seconds) if tests else run_benchmark(name, seconds)
        except subprocess.TimeoutExpired as timeout:
            report[name] = {"failed": "it ran out of time", "until then": (timeout.stdout or b"").decode().splitlines()}
        print(f"{name}: {'FAILED' if report[name].get('failed') else report[name].get('not run', 'done')}", flush=True)
        path.write_text(json.dumps(report | {"speed-ups": speed_ups(report)}, indent=2))
    return any(report[name].get("failed") for name in PARTS)


if __name__ == "__main__":
    try:
        sys.exit(check(Path(sys.argv[1])))
    except LfrtError as error:
        sys.exit(f"error: {error}")
