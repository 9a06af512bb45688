"""Training schedules, by the name of the network that they train."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Stage:
    epochs: float
    learning_rate: float
    patch: int  # the width of an input view's patch
    halve_every: float | None = None  # epochs; without it, the rate falls in a line to `final_rate`
    final_rate: float = 0
    all_paths: bool = False  # RASLF before pruning

    def rate_at(self, epoch: float) -> float:
        if self.halve_every:
            return float(self.learning_rate / 2 ** (epoch // self.halve_every))
        return self.learning_rate + (self.final_rate - self.learning_rate) * epoch / self.epochs


@dataclass(frozen=True)
class Recipe:
    stages: tuple[Stage, ...]
    batch: int
    loss: Literal["l1", "charbonnier"]
    optimiser: Literal["adam", "muon"]
    steps: int | None = None  # without it, an epoch is one pass over the data
    sub_grid_share: float = 0  # of steps that see fewer views, so that `lfrt export --grid` works well

    @property
    def epochs(self) -> float:
        return sum(stage.epochs for stage in self.stages)

    def at(self, progress: float) -> tuple[Stage, float]:
        """The stage and the learning rate when this share of the run is done."""
        epoch = progress * self.epochs
        for stage in self.stages[:-1]:
            if epoch < stage.epochs:
                return stage, stage.rate_at(epoch)
            epoch -= stage.epochs
        return self.stages[-1], self.stages[-1].rate_at(epoch)

    def for_fine_tuning(self) -> "Recipe":
        return replace(self, stages=tuple(stage for stage in self.stages if not stage.all_paths))


_PRE_TRAIN = Stage(180, 2e-4, patch=32, halve_every=30)
_RASLF = Recipe(
    (replace(_PRE_TRAIN, all_paths=True), Stage(30, 5e-5, patch=32, halve_every=15)),
    batch=4,
    loss="l1",
    optimiser="adam",
)
_L2FMAMBA = replace(_RASLF, stages=(_PRE_TRAIN,))
# Small patches buy more steps; the last stage shows the network the scan lengths of a whole tile.
_TINY = Recipe(
    (Stage(96, 3e-3, patch=12, final_rate=1.5e-4), Stage(4, 1.5e-4, patch=32)),
    batch=2,
    loss="l1",
    optimiser="muon",
    steps=20_000,
    sub_grid_share=0.1,
)

RECIPES = {
    "raslf-x4": _RASLF,
    "raslf-x2": _RASLF,
    "l2fmamba-x4": _L2FMAMBA,
    "l2fmamba-x2": _L2FMAMBA,
    "raslf-tiny-x4": _TINY,
    "raslf-tiny-x2": _TINY,
    "raslf-tiny-x4-3x3": replace(_TINY, batch=4, sub_grid_share=0.2),
    "lfeifasr": Recipe((Stage(200, 1e-4, patch=96, halve_every=40),), batch=8, loss="charbonnier", optimiser="adam"),
    "lfeifasr-tiny": Recipe(
        (Stage(100, 4e-3, patch=48),), batch=16, loss="charbonnier", optimiser="muon", steps=20_000
    ),
}
