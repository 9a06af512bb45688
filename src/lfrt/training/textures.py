"""Random surfaces for rendered scenes: dead leaves, text, lines, tilings and grain, with cut-out shapes."""

import math
import string

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from lfrt.lightfield.colour import convert

SIZE = 512
TEXELS_PER_PIXEL = 2
_CANVAS = 2 * SIZE  # drawn large and shrunk, since Pillow's shapes have hard edges

Floats = NDArray[np.float32]
Texture = NDArray[np.uint8]
Colour = tuple[int, ...]


def random_texture(rng: np.random.Generator) -> Texture:
    """(SIZE, SIZE, 4): RGB and the cut-out's coverage."""
    painter = _Painter(rng)
    painter.leaves(count=int(_log_uniform(rng, 30, 4000)))
    for decorate in rng.permutation(np.array([painter.tiling, painter.text, painter.lines])):
        for _ in range(rng.poisson(1.5)):
            decorate()
    colour = _shrunk(painter.image) * (1 + rng.uniform(0, 0.3) * _fractal(rng, 2.2))
    colour += _log_uniform(rng, 0.003, 0.08) * _fractal(rng, rng.uniform(0.6, 1.5))
    surface = np.dstack([colour, _shrunk(_cut_out(rng))])
    # A lens: from as sharp as a renderer's output to as soft as a plenoptic camera's.
    blur = _log_uniform(rng, 0.3, 0.9) * TEXELS_PER_PIXEL
    response = np.exp(-2 * (math.pi * blur * _frequencies()) ** 2)
    return convert(_filtered(surface, response), np.uint8)


class _Painter:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.tone, self.contrast = rng.uniform(0.2, 0.75) + rng.normal(0, 0.08, 3), rng.uniform(0.08, 0.35)
        self.image = Image.new("RGB", (_CANVAS, _CANVAS), self.colour())
        self.draw = ImageDraw.Draw(self.image)

    def colour(self) -> Colour:
        shade = self.tone + self.contrast * (self.rng.normal() + self.rng.normal(0, 0.35, 3))
        return tuple(int(255 * value) for value in shade.clip(0.02, 0.98))

    def leaves(self, count: int) -> None:
        # Radii with density 1/r^3 look alike at every scale, as natural images do.
        smallest = 350 / math.sqrt(count)
        for radius in np.minimum(smallest / np.sqrt(1 - self.rng.random(count)), _CANVAS / 3):
            self.draw.polygon(_outline(self.rng, radius), self.colour())

    def lines(self) -> None:
        colour, width = self.colour(), int(_log_uniform(self.rng, 2, 14))
        for _ in range(self.rng.integers(2, 12)):
            self.draw.polygon(_outline(self.rng, _log_uniform(self.rng, 60, 900)), None, colour, width)

    def text(self) -> None:
        size = _log_uniform(self.rng, 28, 140)
        letters = list(string.ascii_letters + string.digits + " " * 10)
        rows = ["".join(self.rng.choice(letters, 14)) for _ in range(self.rng.integers(1, 6))]
        x, y = self.rng.uniform(-0.2, 0.9, 2) * _CANVAS
        font, bold = ImageFont.load_default(size), int(self.rng.uniform(0, size / 20))
        self.draw.text((x, y), "\n".join(rows), self.colour(), font, stroke_width=bold)

    def tiling(self) -> None:
        """Bricks, windows, chequers or stripes."""
        rng = self.rng
        step_x, step_y = _log_uniform(rng, 14, 160), _log_uniform(rng, 14, 160)
        left, top = rng.uniform(-0.1, 0.8, 2) * _CANVAS
        width, height = rng.uniform(0.15, 0.6, 2) * _CANVAS
        fill_x, fill_y = np.minimum(rng.uniform(0.4, 1.3, 2), 1)
        stagger, colours = rng.choice([0, 0.5]), [self.colour() for _ in range(rng.integers(1, 4))]
        self.draw.rectangle((left, top, left + width, top + height), self.colour())
        for row in range(int(height / step_y)):
            for column in range(int(width / step_x)):
                x, y = left + (column + stagger * (row % 2)) * step_x, top + row * step_y
                box = (x, y, x + fill_x * step_x, y + fill_y * step_y)
                self.draw.rectangle(box, colours[(row + column) % len(colours)])


def _cut_out(rng: np.random.Generator) -> Image.Image:
    mask = Image.new("L", (_CANVAS, _CANVAS))
    draw = ImageDraw.Draw(mask)
    for _ in range(rng.integers(3, 9)):
        draw.polygon(_outline(rng, _log_uniform(rng, 40, 330)), 255)
    for _ in range(rng.poisson(2)):
        draw.polygon(_outline(rng, _log_uniform(rng, 200, 900)), None, 255, int(_log_uniform(rng, 4, 40)))
    return mask


def _outline(rng: np.random.Generator, radius: float) -> list[float]:
    """The corners of a triangle, a box or an ellipse, anywhere on the canvas."""
    corners = (3, 4, 4, 40)[rng.integers(4)]
    points = np.exp(2j * math.pi * (np.arange(corners) + 0.5) / corners)
    points = (points.real + 1j * points.imag * _log_uniform(rng, 0.15, 1)) * radius
    points = points * np.exp(2j * math.pi * rng.random()) + complex(*rng.uniform(0, _CANVAS, 2))
    return [float(value) for value in points.view(np.float64)]


def _shrunk(image: Image.Image) -> Floats:
    return np.asarray(image.reduce(_CANVAS // SIZE), np.float32) / np.float32(255)


def _frequencies() -> NDArray[np.float64]:
    frequencies: NDArray[np.float64] = np.hypot(np.fft.fftfreq(SIZE)[:, None], np.fft.rfftfreq(SIZE))
    return frequencies


def _filtered(image: NDArray[np.floating], response: NDArray[np.float64]) -> Floats:
    spectrum = np.fft.rfft2(image, axes=(0, 1)) * response[..., None].astype(np.float32)
    return np.fft.irfft2(spectrum, axes=(0, 1)).astype(np.float32)


def _fractal(rng: np.random.Generator, slope: float) -> Floats:
    """Noise of unit variance whose amplitude falls as frequency^-slope."""
    noise = _filtered(rng.standard_normal((SIZE, SIZE, 1), np.float32), (_frequencies() + 2 / SIZE) ** -slope)
    noise -= noise.mean()
    noise /= noise.std()
    return noise


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * math.exp(rng.random() * math.log(high / low))
