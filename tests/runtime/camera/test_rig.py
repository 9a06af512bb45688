import json

import numpy as np
import pytest
from scipy import ndimage
from support.light_fields import speckle, texture

import lfrt
from lfrt.errors import LfrtError
from lfrt.lightfield.images import write_png
from lfrt.lightfield.layout import to_lenslet, to_mosaic
from lfrt.runtime.camera.rig import MIRRORED_AXES, Rig, RigView
from lfrt.runtime.camera.rig_estimate import estimate_rig

HEIGHT, WIDTH, BORDER = 120, 160, 40
PIXELS = np.vstack([np.mgrid[:HEIGHT, :WIDTH][::-1].reshape(2, -1), np.ones(HEIGHT * WIDTH)])
# Every later release must read this as it is.
VERSION_1 = """{"format_version": 1, "grid": [1, 2], "layout": "strip", "frame_size": [9, 4],
  "frame_crop": [1, 0, 8, 4], "view_crop": [0, 1, 3, 2], "views": [{"tile": 2, "mirror": "both"},
  {"tile": 1, "mirror": "none", "homography": [[1, 0, 1], [0, 1, 0], [0, 0, 1]], "gain": [0.5, 1, 2]}]}"""


def mapped(homography, points=PIXELS):
    points = homography @ points
    return points / points[2]


def photographed(count, seed):
    """Views of one target, each turned, shifted, tilted, dimmed, vignetted and noisy, and their true homographies."""
    rng, target = np.random.default_rng(seed), texture((HEIGHT + 2 * BORDER, WIDTH + 2 * BORDER), seed)
    views, to_target = [], []
    for _ in range(count):
        turn, zoom = rng.uniform(-0.04, 0.04), rng.uniform(0.97, 1.03)
        shift, tilt = BORDER + rng.uniform(-9, 9, 2), rng.uniform(-1e-4, 1e-4, 2)
        to_target.append(np.array([[zoom, -turn, shift[0]], [turn, zoom, shift[1]], [*tilt, 1]]))
        seen = [ndimage.map_coordinates(plane, mapped(to_target[-1])[1::-1]) for plane in np.moveaxis(target, 2, 0)]
        falloff = 1 - 0.2 * ((PIXELS[0] / WIDTH - 0.5) ** 2 + (PIXELS[1] / HEIGHT - 0.5) ** 2)
        lit = (seen * falloff).T * rng.uniform(0.6, 1.2) * rng.uniform(0.9, 1.1, 3)
        views.append(np.rint(255 * lit + rng.normal(0, 2, lit.shape)).astype(np.uint8).reshape(HEIGHT, WIDTH, 3))
    return views, to_target


@pytest.mark.parametrize(
    ("grid", "layout", "order", "mirrors", "centre"),
    [
        ((3, 3), "mosaic", range(1, 10), "both vertical both horizontal none horizontal both vertical both", 4),
        ((2, 2), "strip", [2, 4, 1, 3], "none both none both", 0),
    ],
)
def test_a_rendered_rig_is_aligned_and_matched(cli, tmp_path, grid, layout, order, mirrors, centre):
    views, to_target = photographed(len(order), seed=centre)
    tiles = np.array(
        [np.flip(view, MIRRORED_AXES[mirror]) for view, mirror in zip(views, mirrors.split(), strict=True)]
    )
    frame = to_mosaic(tiles[np.argsort(order)].reshape(1 if layout == "strip" else grid[0], -1, HEIGHT, WIDTH, 3))
    write_png(tmp_path / "frame.png", frame)
    options = ["--grid", grid[0], "--layout", layout, "--order", ",".join(map(str, order))]
    cli("rig", tmp_path / "frame.png", "-o", tmp_path / "rig.json", *options)
    rig = lfrt.read_rig(tmp_path / "rig.json")
    assert [view.mirror for view in rig.views] == mirrors.split()
    left, top, width, height = rig.view_crop
    kept = PIXELS.reshape(3, HEIGHT, WIDTH)[:, top : top + height, left : left + width].reshape(3, -1)
    for view, homography in zip(rig.views, to_target, strict=True):
        truth = mapped(np.linalg.inv(homography) @ to_target[centre], kept)
        assert np.hypot(*(mapped(np.array(view.homography or np.eye(3)), kept) - truth)[:2]).max() < 0.2
        assert truth.min() > -0.3 and truth[0].max() < WIDTH - 0.7 and truth[1].max() < HEIGHT - 0.7
    aligned = rig.light_field(frame).reshape(len(order), -1, 3).astype(float)
    assert np.abs(aligned.mean(axis=1) / aligned[centre].mean(axis=0) - 1).max() < 0.005
    assert np.abs(aligned - aligned[centre]).mean() < 3  # the noise alone gives 2


def test_a_target_that_cannot_align_the_views_is_refused():
    chequers = (np.indices((HEIGHT, WIDTH)) // 12).sum(axis=0)[..., None] % 2 * 0.8
    one, another = texture((HEIGHT, WIDTH)), texture((HEIGHT, WIDTH), seed=1)
    for views, message in [([chequers] * 2, "repeats"), ([one, another], "tile 2 does not"), ([one * 0] * 2, "flat")]:
        with pytest.raises(LfrtError, match=message):
            estimate_rig(np.hstack(views), Rig((1, 2)))


def test_a_target_that_covers_little_of_the_view_is_refused():
    target = np.full((HEIGHT, WIDTH, 3), 0.4)
    target[50:70, 70:90] = texture((20, 20))
    frame = np.hstack([target] * 2) + np.random.default_rng(0).normal(0, 0.001, (HEIGHT, 2 * WIDTH, 3))
    with pytest.raises(LfrtError, match="only to about"):
        estimate_rig(frame, Rig((1, 2)))


@pytest.mark.parametrize("seed", range(18))
def test_any_layout_order_and_mirroring_gives_the_views_back(seed):
    rng, layout = np.random.default_rng(seed), ["mosaic", "strip", "lenslet"][seed % 3]
    rows, columns, height, width = rng.integers(1, 6, 4).tolist()
    views = speckle((rows, columns, height, width, 3), seed=seed)
    order, mirrors = rng.permutation(rows * columns), rng.choice(list(MIRRORED_AXES), rows * columns).tolist()
    tiles = np.empty((rows * columns, height, width, 3), np.uint8)
    for view, tile, mirror in zip(views.reshape(tiles.shape), order, mirrors, strict=True):
        tiles[tile] = np.flip(view, MIRRORED_AXES[mirror])
    pack = {"mosaic": to_mosaic, "lenslet": to_lenslet, "strip": lambda views: np.hstack(views.reshape(tiles.shape))}
    assert np.array_equal(Rig((rows, columns), layout).light_field(pack[layout](views)), views)
    identity = ((1, 0, 0), (0, 1, 0), (0, 0, 1)) if seed % 2 else None
    placed = tuple(RigView(tile + 1, mirror, identity) for tile, mirror in zip(order.tolist(), mirrors, strict=True))
    frame = pack[layout](tiles.reshape(views.shape))
    assert np.array_equal(Rig((rows, columns), layout, views=placed).light_field(frame), views)


def test_warping_is_exact_for_a_parabola():
    parabola = (np.arange(12.0) / 12) ** 2
    rig = Rig((1, 1), views=(RigView(1, homography=((1, 0, 0.3), (0, 1, 0.6), (0, 0, 1))),))
    expected = np.outer((np.arange(12) + 0.6) / 12, (np.arange(12) + 0.3) / 12) ** 2
    found = rig.light_field(np.outer(parabola, parabola))[0, 0, ..., 0]
    assert np.allclose(found[1:-2, 1:-2], expected[1:-2, 1:-2], atol=1e-6)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_opens(tmp_path, encoding):
    (tmp_path / "rig.json").write_text(VERSION_1, encoding)
    rig, frame = lfrt.read_rig(tmp_path / "rig.json"), speckle((4, 9, 3)) // 2 * 2
    first, second = rig.light_field(frame)[0]
    assert np.array_equal(first, frame[2:0:-1, 8:5:-1])
    assert np.array_equal(second, np.minimum(frame[1:3, 2:5] * [0.5, 1, 2], 255))
    with pytest.raises(LfrtError, match="frames are 8x4, but the rig was made for 9x4"):
        rig.light_field(frame[:, 1:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "version is 2.*upgrade lfrt"),
        ({"format_version": None}, "not a rig file"),
        ({"grid": "1x2"}, "list of 2 whole numbers"),
        ({"crop": [0, 0, 1, 1]}, "no setting called 'crop'"),
        ({"layout": "row"}, "choose from mosaic"),
        ({"view_crop": [2, 0, 3, 2]}, "reaches outside 4x4"),
        ({"views": [{"tile": 0}, {"tile": 1}]}, "each of 1 to 2 once"),
        ({"views": [{"tile": 1, "gain": float("nan")}, {"tile": 2}]}, "gain of tile 1"),
        ({"views": [{"tile": 1, "homography": [[0, 0, 0]] * 3}, {"tile": 2}]}, "invertible"),
        (None, "not valid JSON"),
    ],
)
def test_a_faulty_rig_file_is_explained(tmp_path, change, message):
    (tmp_path / "rig.json").write_text(json.dumps(json.loads(VERSION_1) | change) if change else VERSION_1[:50])
    with pytest.raises(LfrtError, match=message):
        lfrt.read_rig(tmp_path / "rig.json").light_field(speckle((4, 9, 3)))
