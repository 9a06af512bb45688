"""Scan problems, and the FP64 loop that judges every kernel. It shares no code with lfrt's orders."""

from dataclasses import dataclass

import numpy as np

from lfrt.kernels.scan_operands import ScanSizes
from lfrt.kernels.scan_order import ScanOrder


@dataclass(frozen=True)
class Problem:
    paths: tuple = ("hwuv", "-uhvw")
    shape: tuple = (2, 1, 3, 5)
    batch: int = 1
    channels: int = 5
    rank: int = 2
    states: int = 3
    bias: float = -1.0  # of the step size, before softplus
    rate: float = 1.0  # scales A
    per_channel_dt: bool = False

    @property
    def order(self):
        return ScanOrder.parse(self.paths, self.shape)

    def operands(self, dtype=np.float32):
        rng = np.random.default_rng(0)
        sizes = ScanSizes(
            self.batch, self.order.tokens, self.channels, len(self.paths), self.rank, self.states, self.per_channel_dt
        )
        x, dt, bc, weight, bias, a, d = (rng.standard_normal(shape, np.float32) for shape in sizes.shapes().values())
        if self.bias < -5:
            d *= 0  # the skip would hide what tiny steps do
        activations = [each.astype(dtype) for each in (x, dt, bc)]
        return [*activations, weight / 2, bias + np.float32(self.bias), -np.exp(a) * np.float32(self.rate), d]

    def by_loop(self, operands):
        x, dt, bc, weight, bias, a, d = (np.asarray(each, np.float64) for each in operands)
        y = np.zeros(x.shape)
        if self.per_channel_dt:
            weight = weight * np.eye(self.channels)
        for index, path in enumerate(self.paths):
            for sequence in sequences(path, self.shape):
                state = np.zeros((len(x), *a[index].shape))
                for token in sequence:
                    delta = np.logaddexp(0, dt[:, token, index] @ weight[index] + bias[index])[:, None]
                    b, c = np.split(bc[:, token, index, :, None], 2, axis=1)
                    state = np.exp(delta * a[index]) * state + delta * b * x[:, token, None]
                    y[:, token] += (c * state).sum(axis=1) + d[index] * x[:, token]
        return y


def sequences(path, shape):
    letters = path.replace("-", "").replace(":", "")
    tokens = np.arange(np.prod(shape)).reshape(shape).transpose(["uvhw".index(letter) for letter in letters])
    outer = path.lstrip("-").find(":")
    rows = tokens.reshape(int(np.prod(tokens.shape[: max(outer, 0)])), -1)
    return rows[:, ::-1] if path.startswith("-") else rows


def assert_close(found, expected, tolerance=2e-5):
    """Relative to the largest expected value."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max() + 1e-25


PROBLEMS = {
    "one token": Problem(shape=(1, 1, 1, 1), channels=1, rank=1),
    "within views": Problem(("uv:hw", "uv:wh", "-uv:hw", "-uv:wh"), (2, 1, 2, 3), batch=2),
    "across views": Problem(("uvhw", "vuwh", "-uvhw", "-vuwh"), (2, 2, 1, 3)),
    "macro-pixels": Problem(("hwuv", "whvu", "-hwuv", "-whvu"), (2, 3, 2, 1)),
    "panoramic EPIs": Problem(("uhvw", "vwuh"), (2, 3, 2, 3)),
    "isolated EPIs": Problem(("uh:vw", "-vw:uh"), (2, 2, 3, 3)),
    "uneven chunks": Problem(("-whvu",), (1, 1, 5, 7), batch=2),
    "37 channels": Problem(("hwuv",), channels=37, rank=5),
    **{f"{states} states": Problem(("hwuv",), (1, 1, 3, 3), states=states) for states in (1, 7, 8, 16, 32)},
    "a step size for each channel": Problem(shape=(1, 1, 5, 7), channels=35, rank=1, per_channel_dt=True),
    "tiny steps": Problem(("hwuv",), (1, 1, 5, 7), bias=-20),
    "almost no decay": Problem(("hwuv",), (1, 1, 5, 7), rate=1e-7),
    "huge steps": Problem(("hwuv",), (1, 1, 5, 7), bias=300),
    "huge decay": Problem(("hwuv",), (1, 1, 5, 7), rate=1e9),
}
