import zipfile

import h5py
import numpy as np
import pytest
from scipy.io import savemat
from support.light_fields import speckle

import lfrt
from lfrt.errors import LfrtError
from lfrt.lightfield.formats import find_light_fields
from lfrt.lightfield.images import write_png
from lfrt.lightfield.layout import to_lenslet, to_mosaic

VIEWS = speckle((3, 5, 20, 24, 3))


def test_every_stored_form_of_a_real_light_field(real_data):
    folder = real_data / "formats"
    expected = np.load(folder / "expected.npy")
    options = {
        "mosaic_5x5.png": {"grid": (5, 5), "layout": "mosaic"},
        "lenslet_5x5.png": {"grid": (5, 5), "layout": "lenslet"},
        "lytro_14x14_eslf.png": {"views": (5, 5)},
    }
    by_type = {"uint8": expected, "uint16": expected.astype(np.uint16) * 257, "float64": expected / 255}
    items = list(folder.iterdir())
    for item in items:
        views = lfrt.read(item, **options.get(item.name, {}))
        wanted = np.load(folder / "expected_16bit_fine.npy") if "fine" in item.name else by_type[views.dtype.name]
        assert np.array_equal(views, wanted), item.name
    assert len(items) >= 19


def test_a_real_basiclfsr_test_file(real_data):
    (path,) = (real_data / "oracles").rglob("general_11_small.h5")
    oracle = np.load(real_data / "oracles/basiclfsr.npz")
    assert np.allclose(lfrt.read(path)[..., 0], oracle["y"], atol=1e-6)
    assert np.allclose(lfrt.read(path, key="Lr_SAI_y")[..., 0], oracle["y_down_x4"], atol=1e-6)


def save_hdf5(path, **arrays):
    with h5py.File(path, "w", userblock_size=512 if path.suffix == ".mat" else None) as file:
        file.update(arrays)


@pytest.mark.parametrize(
    ("name", "save", "options"),
    [
        ("a.mat", lambda path: savemat(path, {"LF": {"LF": VIEWS, "f": 1.0, "more": {"name": "x"}}}), {}),
        ("a.mat", lambda path: savemat(path, {"scene": VIEWS, "depth": VIEWS[..., 0], "note": "x"}), {}),
        ("a.mat", lambda path: savemat(path, {"LF": VIEWS[..., [0, 1, 2, 0]]}, do_compression=True), {}),
        ("a.mat", lambda path: savemat(path, {"LF": VIEWS.transpose(2, 3, 4, 0, 1)}), {"axes": "HWCUV"}),
        ("a.mat", lambda path: save_hdf5(path, **{"LF/LF": VIEWS.T, "LF/H": np.eye(5)}), {}),
        ("a.H5", lambda path: save_hdf5(path, LF=VIEWS, GT_DEPTH=VIEWS[..., 0]), {}),
        ("a.npz", lambda path: np.savez_compressed(path, a=VIEWS // 2, b=VIEWS), {"key": "b"}),
        ("a.npy", lambda path: np.save(path, np.asfortranarray(VIEWS)), {}),
        ("a.npy", lambda path: np.save(path, VIEWS.reshape(15, 20, 24, 3)), {"grid": (3, 5)}),
        ("a.npy", lambda path: np.save(path, to_lenslet(VIEWS)), {"grid": (3, 5), "layout": "lenslet"}),
        ("a.npy", lambda path: np.save(path, VIEWS[::-1].swapaxes(0, 1)), {"transpose": True, "flip": "rows"}),
        ("a.npy", lambda path: np.save(path, VIEWS[:, ::-1]), {"flip": "columns"}),
    ],
)
def test_arrays_as_other_programs_store_them(tmp_path, name, save, options):
    save(tmp_path / name)
    views = lfrt.read(tmp_path / name, **options)
    assert views.dtype == np.uint8 and views.flags.c_contiguous and np.array_equal(views, VIEWS)


def test_basiclfsr_mosaics_take_their_grid_from_the_path(tmp_path):
    (folder := tmp_path / "SR_3x5_2x" / "set").mkdir(parents=True)
    grey = (VIEWS[..., :1] / 255).astype(np.float32)
    save_hdf5(folder / "a.h5", Hr_SAI_y=to_mosaic(grey)[..., 0].T, Lr_SAI_y=np.zeros((60, 30), np.float32))
    assert np.array_equal(lfrt.read(folder / "a.h5"), grey)
    with pytest.raises(LfrtError, match=r"pass --grid UxV$"):
        lfrt.read((folder / "a.h5").rename(tmp_path / "a.h5"))


def test_an_eslf_loses_its_weight_and_has_its_last_lens_filled(tmp_path):
    views = speckle((14, 14, 2, 3, 4), np.uint16)
    write_png(tmp_path / "a_eslf.png", to_lenslet(views)[:, :-1])
    views[:, -1, :, -1] = 0
    assert np.array_equal(lfrt.read(tmp_path / "a_eslf.png"), views[..., :3])


@pytest.mark.parametrize(
    ("name", "save", "options", "message"),
    [
        ("a.png", lambda path: write_png(path, VIEWS[0, 0]), {}, "--grid UxV, and --layout"),
        ("a.png", lambda path: write_png(path, VIEWS[0, 0]), {"grid": (2, 2)}, "pass --layout"),
        ("a.png", lambda path: write_png(path, VIEWS[0, 0]), {"grid": (3, 3), "layout": "mosaic"}, "does not divide"),
        ("a.npy", lambda path: np.save(path, VIEWS.transpose(2, 3, 0, 1, 4)), {}, "--axes"),
        ("a.npy", lambda path: np.save(path, VIEWS.transpose(4, 0, 1, 2, 3)), {}, "--axes"),
        ("a.npy", lambda path: np.save(path, VIEWS), {"axes": "uvhw"}, "one letter for each axis"),
        ("a.npy", lambda path: np.save(path, VIEWS), {"grid": (5, 3)}, "holds 3x5 views"),
        ("a.npy", lambda path: np.save(path, VIEWS[0]), {}, "list of 5 views, so pass --grid"),
        ("a.npy", lambda path: np.save(path, VIEWS.astype(np.int64)), {}, "type int64"),
        ("a.npy", lambda path: np.save(path, VIEWS.astype(object)), {}, "Object arrays"),
        ("a.npz", lambda path: np.savez(path, a=VIEWS, b=VIEWS), {}, r"holds a \(3, 5.*b \(3, 5.*--key"),
        ("a.npz", lambda path: np.savez(path, a=VIEWS), {"key": "b"}, "no array called 'b'"),
        ("a.lfr", lambda path: path.touch(), {}, "raw Lytro"),
        ("a.txt", lambda path: path.touch(), {}, "expected a folder of views"),
        ("a.png", lambda path: None, {}, "No such file"),
    ],
)
def test_what_is_unclear_is_refused_with_the_remedy(tmp_path, name, save, options, message):
    save(tmp_path / name)
    with pytest.raises(LfrtError, match=message):
        lfrt.read(tmp_path / name, **options)


def test_a_view_of_another_size_is_named(tmp_path):
    lfrt.write(tmp_path, VIEWS)
    write_png(tmp_path / "view_02_03.png", VIEWS[0, 0, 1:])
    with pytest.raises(LfrtError, match=r"view_02_03.png is 24x19 .* view_01_01.png is 24x20"):
        lfrt.read(tmp_path)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mat", "a.h5"])
@pytest.mark.parametrize("kept", [0, 20, 5000, -9, None])
def test_a_damaged_array_file_gives_one_line(tmp_path, name, kept):
    lfrt.write(path := tmp_path / name, VIEWS)
    path.write_bytes(b"<html>Not found</html>" * 20 if kept is None else path.read_bytes()[:kept])
    with pytest.raises(LfrtError, match=rf"\A[^\n]*{name}: (the file is empty|it is damaged)[^\n]*\Z"):
        lfrt.read(path)


def test_a_header_past_the_limit_is_refused(tmp_path):
    shape = (9, 9, 90_000, 90_000, 3)
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "a.npy")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("LF", shape, np.uint8, chunks=True)
    for path in tmp_path.iterdir():
        with pytest.raises(LfrtError, match="the limit is 32 GiB"):
            lfrt.read(path)


def test_finding_light_fields(tmp_path):
    for name in ("b", "a.mat", "c_qs5x1a1.2.png", "overview.png"):
        lfrt.write(tmp_path / name, VIEWS)
    (tmp_path / "notes").mkdir()
    lfrt.write(tmp_path / "b" / "LF.mat", VIEWS)
    assert [path.name for path in find_light_fields(tmp_path)] == ["a.mat", "b", "c_qs5x1a1.2.png"]
    assert tmp_path / "overview.png" in find_light_fields(tmp_path, "mosaic")
    assert find_light_fields(tmp_path / "b") == [tmp_path / "b"]


def test_thumbnails_are_not_taken_for_views(tmp_path):
    for number in range(4):
        lfrt.write(tmp_path / f"scene{number}.mat", VIEWS)
        write_png(tmp_path / f"scene{number}.png", VIEWS[0, 0])
    assert find_light_fields(tmp_path) == sorted(tmp_path.glob("*.mat"))
