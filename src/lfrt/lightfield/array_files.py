"""Files of named arrays: NumPy's, MATLAB's and HDF5. Each can list its arrays without loading them."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

KEY = "LF"
ALPHA_KEY = "last_channel_is_alpha"  # in other programs' .mat files it is a weight
_MATLAB_TYPES = {"double": "float64", "single": "float32"}
_MATLAB_5_BYTES = 2**31 - 2**10
_MATLAB_73_HEADER = b"MATLAB 7.3 MAT-file, written by lfrt. HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\0\2IM"


class Stored(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], NDArray[Any]]


Arrays = dict[str, Stored]


@contextmanager
def _open_npy(file: IO[bytes]) -> Iterator[Arrays]:
    yield {KEY: _npy_member(file)}


@contextmanager
def _open_npz(file: IO[bytes]) -> Iterator[Arrays]:
    with zipfile.ZipFile(file) as archive:
        yield {name[:-4]: _npy_member(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")}


def _npy_member(file: IO[bytes]) -> Stored:
    npy: Any = np.lib.format
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)
    file.seek(0)
    return Stored(shape, dtype, partial(npy.read_array, file))


@contextmanager
def _open_hdf5(file: IO[bytes], matlab_order: bool = False) -> Iterator[Arrays]:
    import h5py

    arrays = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            stored = Stored(item.shape, item.dtype, lambda: item[()])
            arrays[name] = transposed(stored) if matlab_order else stored

    with h5py.File(file.name) as root:
        root.visititems(note)
        yield arrays


def transposed(stored: Stored) -> Stored:
    """HDF5 shows what MATLAB wrote with all axes reversed."""
    return Stored(stored.shape[::-1], stored.dtype, lambda: stored.load().T)


@contextmanager
def _open_mat(file: IO[bytes]) -> Iterator[Arrays]:
    import h5py

    if h5py.is_hdf5(file.name):
        with _open_hdf5(file, matlab_order=True) as arrays:
            yield arrays
        return
    from scipy.io import loadmat, whosmat

    def load(name: str) -> Any:
        file.seek(0)
        # MATLAB stores a double array of whole numbers as integers; mat_dtype gives the double back.
        return loadmat(file, variable_names=[name], mat_dtype=True)[name]

    arrays = {}
    for name, shape, kind in whosmat(file):
        if kind == "struct":
            arrays |= _struct_fields(name, load(name))
        elif kind in _MATLAB_TYPES or "int" in kind:
            arrays[name] = Stored(shape, np.dtype(_MATLAB_TYPES.get(kind, kind)), partial(load, name))
    yield arrays


def _struct_fields(name: str, value: Any) -> Arrays:
    if not isinstance(value, np.ndarray):
        return {}
    if not value.dtype.names or value.size != 1:
        return {name: Stored(value.shape, value.dtype, lambda: value)}
    fields = (_struct_fields(f"{name}/{field}", value[field].item()) for field in value.dtype.names)
    return {key: stored for arrays in fields for key, stored in arrays.items()}


def _write_npy(file: IO[bytes], views: NDArray[Any]) -> None:
    # np.save would report a full disk as a count of bytes.
    npy: Any = np.lib.format
    npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(views))
    file.write(views.reshape(-1).view(np.uint8).data)


def _write_npz(file: IO[bytes], views: NDArray[Any]) -> None:
    with zipfile.ZipFile(file, "w") as archive, archive.open(f"{KEY}.npy", "w", force_zip64=True) as member:
        _write_npy(member, views)


def _write_hdf5(file: IO[bytes], views: NDArray[Any]) -> None:
    import h5py

    with h5py.File(file, "w") as root:
        root[KEY] = views


def _write_mat(file: IO[bytes], views: NDArray[Any]) -> None:
    """Version 5, which SciPy and Octave read too, unless the views are too large for it."""
    import h5py
    from scipy.io import savemat

    arrays = {KEY: views.astype(np.float32) if views.dtype == np.float16 else views}
    if views.shape[4] in (2, 4):
        arrays[ALPHA_KEY] = np.ones((1, 1))
    if arrays[KEY].nbytes <= _MATLAB_5_BYTES:
        savemat(file, arrays)
        return
    classes = {numpy_name: name for name, numpy_name in _MATLAB_TYPES.items()}
    with h5py.File(file, "w", userblock_size=512) as root:
        for name, array in arrays.items():
            root[name] = array.T
            root[name].attrs["MATLAB_class"] = np.bytes_(classes.get(array.dtype.name, array.dtype.name))
    file.seek(0)
    file.write(_MATLAB_73_HEADER)


class ArrayFormat(NamedTuple):
    open: Callable[[IO[bytes]], AbstractContextManager[Arrays]]
    write: Callable[[IO[bytes], NDArray[Any]], None]


ARRAY_FORMATS = {
    ".npy": ArrayFormat(_open_npy, _write_npy),
    ".npz": ArrayFormat(_open_npz, _write_npz),
    ".mat": ArrayFormat(_open_mat, _write_mat),
    ".h5": ArrayFormat(_open_hdf5, _write_hdf5),
    ".hdf5": ArrayFormat(_open_hdf5, _write_hdf5),
}
