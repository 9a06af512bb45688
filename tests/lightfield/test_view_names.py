import random

import pytest

from lfrt.errors import LfrtError
from lfrt.lightfield.view_names import arrange

BY_PLACE = [
    lambda u, v, n: f"view_{u + 1:02}_{v + 1:02}.png",
    lambda u, v, n: f"view_{3 * u + 1:02}_{6 * v + 1:02}.PNG",
    lambda u, v, n: f"View_{u}_{v}.bmp",
    lambda u, v, n: f"out_{u:02}_{v:02}_{-859.7 + 200 * u:.6f}_{1022.9 - 300 * v:.6f}_.png",
    lambda u, v, n: f"{v:03}_{u:03}.ppm",
    lambda u, v, n: f"2067_{u + 1:02}_{v + 1:02}.png",
    lambda u, v, n: f"IMG_0001_{n * 7919 % 997:03}_{u:02}_{v:02}.png",
]
BY_NUMBER = [
    lambda u, v, n: f"input_Cam{n:03}.png",
    lambda u, v, n: f"general_11-{n + 1}.png",
    lambda u, v, n: f"café 2 {n + 1:03}.jpeg",
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("naming", BY_PLACE + BY_NUMBER, ids=lambda naming: naming(1, 2, 3))
def test_any_grid_is_found_among_strays_and_a_missing_view_is_noticed(naming, seed):
    rng = random.Random(seed)
    rows, columns = rng.randint(3, 17), rng.randint(3, 17)
    expected = [[naming(u, v, u * columns + v) for v in range(columns)] for u in range(rows)]
    views = [name for row in expected for name in row]
    names = rng.sample([*views, "depth.png", "mask_1.png", "mask_2.png"], len(views) + 3)
    grid = (rows, columns) if naming in BY_NUMBER else None
    assert arrange(names, grid) == expected
    names.remove(rng.choice(views))
    with pytest.raises(LfrtError, match=r"is missing|expected \d+ for"):
        arrange(names, grid)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([f"a{n}.png" for n in range(6)], "--grid UxV"),
        (["a1.png", "a2.png", "b1.png", "b2.png"], "as many images like a1.png as like b1.png"),
        (["a1.png", "a01.png", "a2.png", "a3.png"], "name the same view"),
        (["a_1_1.png", "a_2_2.png", "a_99999999999999_3.png"], "is missing"),
    ],
)
def test_ambiguous_names_are_refused(names, message):
    with pytest.raises(LfrtError, match=message):
        arrange(names)


def test_signed_indices_and_mixed_extensions_lose_no_view():
    signed = [[f"view_{row}_{column}.png" for column in range(-2, 3)] for row in range(-2, 3)]
    mixed = [[f"v-{row}-{column}.{'bmp' if row == 2 else 'png'}" for column in range(3)] for row in range(3)]
    for names in (signed, mixed):
        assert arrange(name for row in names for name in row) == names
