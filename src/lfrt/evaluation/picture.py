"""The comparison picture: for the baseline, the model and the truth, a view, a zoom, its error and an EPI."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from lfrt.evaluation.protocol import Scores, Trial
from lfrt.lightfield.colour import luma
from lfrt.lightfield.images import as_picture

_PANEL = 288
_GAP = 6
_CAPTION = 24
_EPI_HEIGHT = 72
_ZOOMED = 64  # pixels across
_BRIGHTEST_ERROR = 0.1


def comparison(trial: Trial, scores: Scores, baseline: str, model: str) -> Image.Image:
    """One column for each, of the scored view nearest to the middle."""
    places = np.argwhere(trial.scored)
    u, v = places[np.abs(places - (np.array(trial.scored.shape) - 1) / 2 - 0.1).sum(axis=1).argmin()]
    rows = {
        f"{baseline}, {scores.baseline_psnr:.2f} dB": trial.baseline,
        f"{model}, {scores.psnr:.2f} dB": trial.result,
        "ground truth": trial.truth,
    }
    truth = luma(trial.truth[u, v])
    box = _hardest_region(np.abs(luma(trial.baseline[u, v]) - truth)[..., 0])
    columns = []
    for caption, views in rows.items():
        view = as_picture(views[u, v]).convert("RGB")  # for the red box
        zoom = view.crop(box).resize((_PANEL, _PANEL), Image.Resampling.NEAREST)
        ImageDraw.Draw(view).rectangle(box, outline="red", width=max(1, view.width // _PANEL))
        error = as_picture(np.abs(luma(views[u, v]) - truth) / _BRIGHTEST_ERROR)
        epi = as_picture(views[u, :, (box[1] + box[3]) // 2, box[0] : box[2]])
        panels = {
            caption: _fitted(view),
            "zoom": zoom,
            "EPI through the zoom": epi.resize((_PANEL, _EPI_HEIGHT), Image.Resampling.NEAREST),
        }
        if views is not trial.truth:
            heat = ImageOps.colorize(error, "black", "yellow", mid="crimson")
            panels[f"error in Y, 0 to {_BRIGHTEST_ERROR}"] = _fitted(heat)
        columns.append(panels)

    height = sum(_CAPTION + panel.height for panel in columns[0].values()) + _GAP
    sheet = Image.new("RGB", (len(columns) * (_PANEL + _GAP) + _GAP, height), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for index, panels in enumerate(columns):
        left, top = _GAP + index * (_PANEL + _GAP), 0
        for caption, panel in panels.items():
            draw.text((left, top + 4), caption, "black", font)
            sheet.paste(panel, (left, top + _CAPTION))
            top += _CAPTION + panel.height
    return sheet


def _fitted(image: Image.Image) -> Image.Image:
    return ImageOps.contain(image, (_PANEL, _PANEL), Image.Resampling.LANCZOS)


def _hardest_region(error: NDArray[Any]) -> tuple[int, int, int, int]:
    """Where the baseline errs most. The model has no say, so the picture does not flatter it."""
    side = min(_ZOOMED, *error.shape)
    sums = np.pad(error, (1, 0)).cumsum(0).cumsum(1)
    totals = sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
    top, left = map(int, np.unravel_index(totals.argmax(), totals.shape))
    return left, top, left + side, top + side
