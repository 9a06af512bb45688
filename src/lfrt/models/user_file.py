"""Builds a network from a user's model file and checkpoint."""

import importlib.util
import inspect
import itertools
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from torch import Tensor, nn

from lfrt.errors import LfrtError
from lfrt.models.checkpoint import read_tensors, without_wrappers
from lfrt.models.fit import check_fit
from lfrt.models.user_network import DEFAULT_GRID, GRID_NAMES, UserNetwork, explaining
from lfrt.models.without_cuda import without_cuda

_SCALE_NAMES = ("scale_factor", "scale", "factor", "upscale", "upscale_factor")
_NAMESPACE_NAMES = ("args", "opt", "opts", "options", "cfg", "config")
_SCALES, _SIDES = (4, 2, 3, 8), (DEFAULT_GRID[0], 3, 7, 9, 2, 4, 6, 8)
_PACKAGE = "lfrt_user_model"


class _MissingArgument(LfrtError, AttributeError):
    """An AttributeError too, so that `getattr(args, name, default)` works."""

    def __init__(self, name: str) -> None:
        super().__init__(f"the network needs a value for {name}; pass --arg {name}=VALUE")


class _Arguments:
    """BasicLFSR's `args`, which remembers what was asked of it."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.__values, self.names_read = values, set[str]()

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_Arguments__values", ()):
            raise _MissingArgument(name)
        self.names_read.add(name)
        return self.__values[name]


@contextmanager
def user_network(
    checkpoint: Path, model_file: str, arguments: Mapping[str, Any], grid: tuple[int, int] | None, tile: tuple[int, int]
) -> Iterator[UserNetwork]:
    """`model_file` is "F.py" or "F.py:Class". Its folder stays importable until the block ends."""
    file, _, class_name = model_file.rpartition(":") if ".py:" in model_file else (model_file, "", "")
    if not Path(file).is_file() or not file.endswith(".py"):
        raise LfrtError(f"--model-file is {model_file}; expected a Python file that exists, as in model.py:Net")
    tensors = read_tensors(checkpoint)
    with _imported(Path(file).resolve()) as module:
        with without_cuda():
            network = _fitting(_network_class(module, class_name), tensors, checkpoint, arguments, grid, tile)
        yield network


@contextmanager
def _imported(file: Path) -> Iterator[ModuleType]:
    # A script is run from its repository's root, which may be a few folders up: model/SR/F.py.
    packages = list(itertools.takewhile(lambda folder: (folder / "__init__.py").exists(), file.parents))
    folders = [str(folder) for folder in file.parents[: max(3, len(packages) + 1)]]
    before = set(sys.modules)
    package = ModuleType(_PACKAGE)  # for relative imports
    package.__path__ = folders[:1]
    # Option files parse the command line when they are imported.
    with patch.multiple(
        sys, path=[folders[len(packages)], *sys.path, *folders], argv=[str(file)], dont_write_bytecode=True
    ):
        try:
            sys.modules[_PACKAGE] = package
            with without_cuda(), explaining(f"importing {file.name}"), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # old code's deprecations are not the user's concern here
                if packages:  # under its own name, or its package would run it a second time
                    module = importlib.import_module(".".join([*(each.name for each in packages[::-1]), file.stem]))
                else:
                    spec = importlib.util.spec_from_file_location(f"{_PACKAGE}.{file.stem.replace('.', '_')}", file)
                    assert spec and spec.loader
                    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
                    spec.loader.exec_module(module)
            yield module
        finally:
            for name in [name for name in sys.modules.keys() - before if _is_from(sys.modules[name], folders)]:
                del sys.modules[name]
            sys.modules.pop(_PACKAGE, None)


def _is_from(module: ModuleType, folders: list[str]) -> bool:
    place = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), "")
    top = module.__name__.partition(".")[0]
    return top == _PACKAGE or any(place.startswith(str(Path(folder) / top)) for folder in folders)


def _network_class(module: ModuleType, wanted: str) -> Any:
    stem = Path(str(module.__file__)).stem
    for name in [wanted] if wanted else ["get_model", stem, "Net"]:
        if callable(found := getattr(module, name, None)):
            return found
    own = {
        name: value
        for name, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, nn.Module) and value.__module__ == module.__name__
    }
    if len(own) == 1 and not wanted:
        return own.popitem()[1]
    raise LfrtError(
        f"{stem}.py has no {wanted or 'get_model'}; name one of {', '.join(own)}, as in --model-file {stem}.py:Class"
    )


def _fitting(
    network_class: Any,
    tensors: dict[str, Tensor],
    checkpoint: Path,
    arguments: Mapping[str, Any],
    grid: tuple[int, int] | None,
    tile: tuple[int, int],
) -> UserNetwork:
    """Tries the usual scales and grids until the checkpoint fits, those in its name first."""
    parameters = inspect.signature(network_class).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    given_side, given_scale = (_whole_number(arguments, names) for names in (GRID_NAMES, _SCALE_NAMES))
    given_side = grid[0] if grid else given_side
    named_side = re.search(r"(\d)x\1", checkpoint.stem)
    named_scale = re.search(r"(?<!\d)(\d)x(?!\d)|(?<!\d)x(\d)", checkpoint.stem)
    likely_side = int(named_side[1]) if named_side else _whole_number(defaults, GRID_NAMES)
    likely_scale = given_scale or (named_scale and int(named_scale[1] or named_scale[2]))
    sides = [given_side] if given_side else filter(None, dict.fromkeys([likely_side, *_SIDES]))
    scales = [given_scale] if given_scale else list(filter(None, dict.fromkeys([likely_scale, *_SCALES])))

    problems = []
    for side in sides:
        # A `scale` with a default may be something else, such as a residual's, so that is tried as it is first.
        for keeps_default in (True, False) if _whole_number(defaults, _SCALE_NAMES) else (True,):
            fits = {}
            for scale in scales:
                names = [
                    name
                    for name in _SCALE_NAMES
                    if name not in defaults or (not keeps_default and type(defaults[name]) is int)
                ]
                try:
                    network = _construct(
                        network_class, dict.fromkeys(GRID_NAMES, side) | dict.fromkeys(names, scale), arguments
                    )
                    _load(network, tensors, checkpoint)
                except _MissingArgument:
                    raise
                except LfrtError as problem:
                    problems.append(problem)
                    continue
                has_own_grid = any(hasattr(network, name) for name in GRID_NAMES)
                fits[scale] = UserNetwork(network.eval(), grid or (None if has_own_grid else (side, side)))
            if likely_scale in fits:
                return fits[likely_scale]
            # Weights that fit several scales say nothing, unless the network ignores what it is told.
            if len(fits) > 1 and len({network.scale(tile) for network in itertools.islice(fits.values(), 2)}) > 1:
                raise _MissingArgument(_SCALE_NAMES[0])
            if fits:
                return next(iter(fits.values()))
    raise problems[0]


def _whole_number(values: Mapping[str, Any], names: tuple[str, ...]) -> int | None:
    return next((values[name] for name in names if type(values.get(name)) is int), None)


def _construct(network_class: Any, usual: Mapping[str, Any], given: Mapping[str, Any]) -> nn.Module:
    namespace, values = _Arguments({"device": "cpu", **usual, **given}), dict[str, Any]()
    for parameter in inspect.signature(network_class).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            values |= given
        elif parameter.kind is parameter.VAR_POSITIONAL:
            continue
        elif parameter.name in given or parameter.name in usual:
            values[parameter.name] = {**usual, **given}[parameter.name]
        elif parameter.name in _NAMESPACE_NAMES:
            values[parameter.name] = namespace
        elif parameter.default is parameter.empty:
            raise _MissingArgument(parameter.name)
    with explaining("making the network"):
        network: nn.Module = network_class(**values)
    # One that keeps its `args` may read them later.
    keeps_them = any(value is namespace for layer in network.modules() for value in vars(layer).values())
    if not keeps_them and (unread := sorted(given.keys() - values.keys() - usual.keys() - namespace.names_read)):
        known = sorted({*inspect.signature(network_class).parameters, *namespace.names_read})
        raise LfrtError(f"the network has no argument {unread[0]}; it takes {', '.join(known)}")
    return network


def _load(network: nn.Module, tensors: dict[str, Tensor], checkpoint: Path) -> None:
    state = network.state_dict()
    keys = {without_wrappers(key): key for key in state}
    expected = {key: state[own] for key, own in keys.items()}
    try:
        check_fit(tensors, expected, "the network")
    except LfrtError as error:
        raise LfrtError(f"{checkpoint}: {error}; set the network's sizes with --arg NAME=VALUE") from error
    network.load_state_dict({own: tensors[key] for key, own in keys.items()})
