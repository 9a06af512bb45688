"""Renders a light field, shrinks it, enlarges it again with `lfrt run`, and draws before and after."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import lfrt
from lfrt.evaluation.picture import comparison
from lfrt.evaluation.protocol import Trial
from lfrt.lightfield.colour import convert, to_unit_range
from lfrt.lightfield.resize import resize
from lfrt.shipped import DEFAULT_MODEL
from lfrt.training.scenes import Renderer

SEED = 8  # the shipped models saw only the textures of seed 0

folder = Path(sys.argv[1] if sys.argv[1:] else "demo")
truth = Renderer(SEED).render(np.random.default_rng(SEED), grid=(5, 5), size=(512, 512))
small = convert(resize(truth, 1 / 4), np.uint8)
lfrt.write(folder / "input", small, overwrite=True)
subprocess.run(
    [sys.executable, "-m", "lfrt", "run", folder / "input", "-o", folder / "output", "--overwrite"], check=True
)

trial = Trial(
    truth, resize(to_unit_range(small), 4), to_unit_range(lfrt.read(folder / "output")), np.ones((5, 5), bool)
)
comparison(trial, trial.scores(), "bicubic", DEFAULT_MODEL).save(folder / "before-after.png")
print(f"see {folder / 'before-after.png'}")
