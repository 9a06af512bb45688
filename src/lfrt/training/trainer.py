"""The training loop.

Each step's data depends only on the seed, the step and the process, so a resumed run repeats nothing
and, on the CPU, ends with the very weights of an uninterrupted one.
"""

import logging
import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lfrt.errors import LfrtError
from lfrt.models import LfeifasrConfig, Network, Raslf, save_checkpoint
from lfrt.models.recognise import recognise
from lfrt.training.batches import Batch, draw_batch, patch_size
from lfrt.training.optimiser import Optimiser
from lfrt.training.recipes import RECIPES, Recipe
from lfrt.training.snapshot import Snapshot, snapshot_path
from lfrt.training.sources import Rendered, Source, Stored
from lfrt.training.start import after_pre_training, fine_tuned_network, fresh_network
from lfrt.training.team import Team, joined

log = logging.getLogger(__name__)

_WARM_UP_STEPS = 50
_VALIDATION_SEED = 2**32  # beyond any run's own
_VALIDATION_BATCHES = 16


@dataclass(frozen=True)
class Options:
    preset: str
    data: tuple[str, ...] = ()  # rendered scenes if empty
    validation: tuple[str, ...] = ()
    start_from: str | None = None
    steps: int | None = None
    minutes: float | None = None  # the schedule is compressed to end within them
    batch: int | None = None  # in each process
    learning_rate: float | None = None  # the first stage's; the others keep their ratio to it
    seed: int = 0
    device: str = "auto"
    mixed_precision: bool = True  # bfloat16, where the hardware computes in it


def train(options: Options, checkpoint: Path, save_seconds: float = 60) -> float:
    """Trains, or resumes, and writes the checkpoint as it goes. Returns the last validation PSNR."""
    if options.preset not in RECIPES:
        raise LfrtError(f"there is no preset called {options.preset!r}; choose from {', '.join(RECIPES)}")
    if options.device == "cuda" and not torch.cuda.is_available():
        raise LfrtError(f"PyTorch {torch.__version__} sees no GPU; install a CUDA build, or pass --device cpu")
    with joined("cuda" if options.device != "cpu" and torch.cuda.is_available() else "cpu") as team:
        return _Run(options, checkpoint, team).finish(save_seconds)


class _Run:
    def __init__(self, options: Options, checkpoint: Path, team: Team) -> None:
        self.options, self.checkpoint, self.team = options, checkpoint, team
        self.identity = {**asdict(options), "processes": team.size}
        recipe = RECIPES[options.preset]
        self.recipe = recipe.for_fine_tuning() if options.start_from else recipe
        self.batch = options.batch or recipe.batch
        self.step, self.seconds = 0, 0.0

        torch.manual_seed(options.seed)
        if snapshot := Snapshot.read(checkpoint, self.identity):
            self._adopt(recognise(snapshot.weights))
            self.optimiser.load_state_dict(snapshot.optimiser)
            self.step, self.seconds = snapshot.step, snapshot.seconds
            log.info("resuming after step %d", self.step)
        elif options.start_from:
            self._adopt(fine_tuned_network(options.preset, Path(options.start_from)))
        else:
            self._adopt(fresh_network(options.preset, recipe))

        self.source = self._source(options.data, options.seed, textures=400)
        self.steps = options.steps or (math.inf if options.minutes else self._recipe_steps())
        held_out, rng = (
            self._source(options.validation, _VALIDATION_SEED, textures=24),
            np.random.default_rng(0),
        )
        patch = recipe.stages[0].patch
        self.validation = [draw_batch(rng, held_out, self.network.config, 2, patch) for _ in range(_VALIDATION_BATCHES)]

    def finish(self, save_seconds: float) -> float:
        losses: list[float] = []
        saved_at = self.seconds
        self._clock = time.perf_counter()
        while (progress := self._progress()) < 1:
            losses.append(self._take_step(progress))
            if self.seconds - saved_at >= save_seconds and self._progress() < 1:
                self._save(losses)
                losses, saved_at = [], self.seconds
        self._prune()
        psnr = self._save(losses)
        if self.team.rank == 0:
            snapshot_path(self.checkpoint).unlink()
        return psnr

    def _adopt(self, network: Network) -> None:
        self.network: Network = network.to(self.team.device).train()
        self.optimiser: Optimiser = Optimiser(network, muon=self.recipe.optimiser == "muon")

    def _prune(self) -> None:
        if (sparse := after_pre_training(self.network, self.options.preset)) is not self.network:
            log.info("pruning the scan paths after step %d", self.step)
            self._adopt(sparse)

    def _source(self, paths: tuple[str, ...], seed: int, textures: int) -> Source:
        config = self.network.config
        if not paths:
            return Rendered(seed, isinstance(config, LfeifasrConfig), textures)
        if isinstance(config, LfeifasrConfig):
            return Stored([Path(path) for path in paths], True, (5, 5))
        return Stored([Path(path) for path in paths], False, config.grid)

    def _recipe_steps(self) -> int:
        patches = self.source.patch_count(patch_size(self.network.config, self.recipe.stages[0].patch))
        return self.recipe.steps or math.ceil(self.recipe.epochs * patches / (self.batch * self.team.size))

    def _progress(self) -> float:
        return max(self.step / self.steps, self.seconds / 60 / (self.options.minutes or math.inf))

    def _take_step(self, progress: float) -> float:
        stage, rate = self.recipe.at(progress)
        if not stage.all_paths:
            self._prune()
        if self.options.learning_rate:
            rate *= self.options.learning_rate / self.recipe.stages[0].learning_rate
        rng = np.random.default_rng([self.options.seed, self.step, self.team.rank])
        batch = draw_batch(rng, self.source, self.network.config, self.batch, stage.patch, self.recipe.sub_grid_share)
        self._fix_weights(batch.inputs[1])
        loss = _loss(self._error(batch), self.recipe)
        loss.backward()
        before, self._clock = self._clock, time.perf_counter()
        mean_loss, seconds = self.team.average(self.network, loss.item(), self._clock - before)
        if not math.isfinite(mean_loss):
            raise LfrtError(f"the loss became {mean_loss} at step {self.step}; lower --learning-rate")
        self.step += 1
        self.optimiser.step(rate * min(1, self.step / _WARM_UP_STEPS))
        self.seconds += seconds
        return mean_loss

    def _error(self, batch: Batch) -> Tensor:
        device = self.team.device
        inputs, target = batch.to(device)
        with torch.autocast(
            device.type, torch.bfloat16, enabled=self.options.mixed_precision and _has_bfloat16(device)
        ):
            error: Tensor = self.network(*inputs) - target
        return error

    def _fix_weights(self, grid: Any = None) -> None:
        if isinstance(self.network, Raslf):
            self.network.fix_weights(grid)

    def _save(self, losses: list[float]) -> float:
        self._fix_weights()
        with torch.no_grad():
            errors = torch.cat([self._error(batch).square().flatten(1).mean(1) for batch in self.validation])
        psnr = float(-10 * errors.clamp(min=1e-10).log10().mean())
        if not math.isfinite(psnr):
            raise LfrtError(f"the weights diverged by step {self.step}, and were not saved; lower --learning-rate")
        if self.team.rank == 0:
            state = self.network.state_dict()
            Snapshot(self.identity, self.step, self.seconds, state, self.optimiser.state_dict()).write(self.checkpoint)
            save_checkpoint(self.network, self.checkpoint)
            done, loss = min(1, self._progress()), sum(losses) / max(1, len(losses))
            log.info(
                "step %d (%.0f%%, %.1f min): loss %.5f, validation %.2f dB",
                self.step,
                100 * done,
                self.seconds / 60,
                loss,
                psnr,
            )
        return psnr


def _loss(error: Tensor, recipe: Recipe) -> Tensor:
    return error.abs().mean() if recipe.loss == "l1" else (error.square() + 1e-6).sqrt().mean()


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
