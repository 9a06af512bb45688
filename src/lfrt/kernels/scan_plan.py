"""How the scan is spread over a GPU.

A thread walks one channel, with its states in registers. A long sequence gives too few threads, so
it is cut into chunks: each is scanned from a zero state, a short pass carries the states from chunk
to chunk, and each is then scanned again from its true state. Paths run one after another and add to
the output, which needs no atomics and so gives the same bits every time.
"""

import math
from dataclasses import dataclass

from lfrt.errors import LfrtError
from lfrt.kernels.launches import Launch, Plan, ceil_div, power_of_two, same_names
from lfrt.kernels.scan_operands import ScanSizes

CHANNEL_BLOCK = 32  # one warp
_CARRY_BLOCK = 128
_WARPS_PER_MULTIPROCESSOR = 16  # enough to hide memory latency
_RECURRENCE = "x dt bc dt_weight dt_bias a table"


def _constants(sizes: ScanSizes) -> dict[str, int]:
    """The sizes that a scan kernel is compiled for."""
    return {
        "STATES": sizes.states,
        "STATE_BLOCK": power_of_two(sizes.states),
        "RANK_BLOCK": 1 if sizes.per_channel_dt else max(4, power_of_two(sizes.rank)),
        "CHANNEL_BLOCK": CHANNEL_BLOCK,
    }


def plan_forward(sizes: ScanSizes, length: int, multiprocessors: int) -> Plan:
    """Reads the operands and "table"; writes "y"."""
    split = _split(sizes, length, multiprocessors)
    launches = []
    for path in range(sizes.paths):
        launches += split.chunk_starts(path)
        launches.append(split.launch("scan_triton.outputs", path, "d starts y"))
    return Plan(tuple(launches), split.scratch())


def plan_backward(sizes: ScanSizes, length: int, multiprocessors: int) -> Plan:
    """Reads "grad_y" too. The gradients' buffers, of `gradient_shapes`, start at zero."""
    split = _split(sizes, length, multiprocessors)
    gradients = " ".join(gradient_shapes(sizes, length, multiprocessors))
    launches = []
    for path in range(sizes.paths):
        launches += split.chunk_starts(path)
        if split.chunks > 1:
            launches.append(split.launch("scan_triton_backward.chunk_adjoints", path, "grad_y ends"))
            launches.append(split.carry(path, "adjoints", backwards=True))
        extra = f"d grad_y starts adjoints history {gradients}"
        launches.append(split.launch("scan_triton_backward.gradients", path, extra))
    history = sizes.batch * sizes.tokens * sizes.states * sizes.channels
    scratch = split.scratch()
    return Plan(tuple(launches), {**scratch, "adjoints": scratch["starts"], "history": history})


def gradient_shapes(sizes: ScanSizes, length: int, multiprocessors: int) -> dict[str, tuple[int, ...]]:
    """Each operand's gradient, as partial sums along a new first axis."""
    split = _split(sizes, length, multiprocessors)
    parts = {"x": 1, "dt": 1 if sizes.per_channel_dt else split.channel_blocks, "bc": split.channel_blocks}
    return {f"grad_{name}": (parts.get(name, split.programs), *shape) for name, shape in sizes.shapes().items()}


@dataclass(frozen=True)
class _Split:
    sizes: ScanSizes
    length: int
    chunk: int

    @property
    def chunks(self) -> int:
        return ceil_div(self.length, self.chunk)

    @property
    def sequences(self) -> int:
        return self.sizes.batch * self.sizes.tokens // self.length

    @property
    def programs(self) -> int:
        return self.sequences * self.chunks

    @property
    def channel_blocks(self) -> int:
        return ceil_div(self.sizes.channels, CHANNEL_BLOCK)

    def scratch(self) -> dict[str, int]:
        rows = self.programs * self.sizes.channels if self.chunks > 1 else 1
        return {"starts": rows * self.sizes.states, "ends": rows * self.sizes.states, "elapsed": rows}

    def launch(self, kernel: str, path: int, more_buffers: str) -> Launch:
        _, tokens, channels, paths, rank, *_ = self.sizes
        numbers: dict[str, int | float] = {
            "tokens": tokens,
            "channels": channels,
            "paths": paths,
            "rank": rank,
        }
        numbers |= {"path": path, "length": self.length, "chunk": self.chunk}
        buffers = same_names(f"{_RECURRENCE} {more_buffers}")
        return Launch(kernel, (self.programs, self.channel_blocks, 1), buffers, numbers, _constants(self.sizes))

    def carry(self, path: int, target: str, backwards: bool) -> Launch:
        channels, states = self.sizes.channels, self.sizes.states
        return Launch(
            "scan_triton.carry",
            (self.sequences, ceil_div(states * channels, _CARRY_BLOCK), 1),
            {**same_names("a ends elapsed"), "starts": target},
            {
                "channels": channels,
                "states": states,
                "path": path,
                "chunks": self.chunks,
                "backwards": int(backwards),
            },
            {"BLOCK": _CARRY_BLOCK},
            warps=_CARRY_BLOCK // 32,
        )

    def chunk_starts(self, path: int) -> list[Launch]:
        if self.chunks == 1:
            return []
        return [
            self.launch("scan_triton.chunk_ends", path, "ends elapsed"),
            self.carry(path, "starts", False),
        ]


def _split(sizes: ScanSizes, length: int, multiprocessors: int) -> _Split:
    if sizes.batch * sizes.tokens * sizes.paths >= 2**31:
        raise LfrtError(f"a scan of {sizes} has over 2^31 steps; use a smaller batch")
    whole = _Split(sizes, length, length)
    wanted = _WARPS_PER_MULTIPROCESSOR * multiprocessors // max(1, whole.programs * whole.channel_blocks)
    # Chunks double the work, and the carry is serial in their number.
    chunks = min(wanted, 2 * math.isqrt(length), length // 8)
    return _Split(sizes, length, ceil_div(length, chunks)) if chunks > 3 else whole
