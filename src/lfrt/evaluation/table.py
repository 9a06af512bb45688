"""Scores as a table, as JSON and as CSV."""

import csv
from pathlib import Path
from statistics import fmean
from typing import Any

from lfrt.evaluation.protocol import Scores
from lfrt.files import replacing

SceneScores = list[tuple[str, Scores]]


def mean_scores(scenes: SceneScores) -> Scores:
    return Scores(*map(fmean, zip(*(scores for _, scores in scenes), strict=True)))


def as_json(scenes: SceneScores) -> dict[str, Any]:
    return {
        "scenes": [{"scene": name, **scores._asdict()} for name, scores in scenes],
        "mean": mean_scores(scenes)._asdict(),
    }


def as_text(scenes: SceneScores, baseline: str) -> str:
    width = max(len("scene"), *(len(name) for name, _ in scenes))
    lines = [f"{'scene':<{width}}  {'PSNR':>7}  {'SSIM':>6}  {baseline + ' PSNR':>12}  {'SSIM':>6}  {'gain':>6}"]
    for name, (psnr, ssim, baseline_psnr, baseline_ssim) in [*scenes, ("mean", mean_scores(scenes))]:
        figures = f"{psnr:7.3f}  {ssim:6.4f}  {baseline_psnr:12.3f}  {baseline_ssim:6.4f}  {psnr - baseline_psnr:+6.2f}"
        lines.append(f"{name:<{width}}  {figures}")
    return "\n".join(lines)


def write_csv(path: Path, scenes: SceneScores) -> None:
    with replacing(path) as staged, staged.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["scene", *Scores._fields])
        for name, scores in [*scenes, ("mean", mean_scores(scenes))]:
            # A spreadsheet would run a name such as "=1+1" as a formula.
            text = f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
            writer.writerow([text, *(f"{value:.5f}" for value in scores)])
