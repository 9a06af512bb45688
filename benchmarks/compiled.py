"""What the assembler makes of the shipped scan kernels, with no GPU: python benchmarks/compiled.py."""

import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import triton
from measuring import SCANS, paper_scan

from lfrt.kernels.ptx_variants import FOLDER
from lfrt.kernels.scan_operands import checked_sizes
from lfrt.kernels.scan_plan import plan_forward

TOOLS = Path(triton.__file__).parent / "backends/nvidia/bin"
GPUS = {"Orin Nano": (87, 8, 1), "H100": (90, 132, 5)}  # capability, multiprocessors, tiles in a batch
KERNELS = [f"{name}-{kind}-16-16-4-32" for name in ("outputs", "chunk_ends") for kind in ("fp16", "fp32")]


def tool(name, *arguments):
    run = subprocess.run([TOOLS / name, *arguments], check=True, capture_output=True, text=True)
    return run.stdout + run.stderr


def facts(kernel, capability):
    """The instructions are those of the loop, which takes one step of one channel."""
    with tempfile.NamedTemporaryFile() as binary:
        log = tool("ptxas", "-v", f"-arch=sm_{capability}", FOLDER / f"{kernel}.ptx", "-o", binary.name)
        listing = tool("nvdisasm", "-c", binary.name)
    loop = max((found[2] for found in re.finditer(r"(\.L_x_\d+):(?=(.*BRA `\(\1\)))", listing, re.DOTALL)), key=len)
    instructions = re.findall(r"/\*[0-9a-f]{4}\*/\s+(?:@!?\w+ )?([\w.]+)", loop)
    kinds = Counter(name.split(".")[0] for name in instructions)
    return {
        "registers": int(re.search(r"(\d+) registers", log)[1]),
        "spilled bytes": int(re.search(r"(\d+) bytes spill stores", log)[1]),
        "instructions": len(instructions),
        "loads": kinds["LDG"],
        "vector loads": sum(bool(re.match(r"LDG.*\.(64|128)", name)) for name in instructions),
        "MUFU": kinds["MUFU"],
        "tensor core": sum(count for kind, count in kinds.items() if kind.endswith("MMA")),
    }


def traffic(length, multiprocessors, batch):
    """Of one FP16 scan, for each tile, if no cache holds anything from one launch to the next."""
    order, operands, _ = paper_scan(length, batch)
    sizes = checked_sizes([each.shape for each in operands], order)
    plan = plan_forward(sizes, length, multiprocessors)
    read = 2 * (sizes.channels + sizes.rank + sizes.states) + 4  # x, dt, B and the token's number
    by_token = 0
    for launch in plan.launches:
        sums = 4 * sizes.channels * (2 if launch.numbers["path"] else 1)
        by_token += {"chunk_ends": read, "outputs": read + 2 * sizes.states + sums}.get(launch.kernel.split(".")[1], 0)
    carried = 2 * 4 * sum(plan.scratch.values()) * sizes.paths / batch  # written and read
    return {"launches": len(plan.launches), "MB": round((by_token * sizes.tokens + carried) / 1e6, 1)}


if __name__ == "__main__":
    for gpu, (capability, multiprocessors, batch) in GPUS.items():
        for kernel in KERNELS:
            print(f"{gpu}, {kernel}: {facts(kernel, capability)}")
        for length in SCANS:
            print(f"{gpu}, length {length}: {traffic(length, multiprocessors, batch)}")
