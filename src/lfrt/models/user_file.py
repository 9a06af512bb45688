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
    def __init__(self, values: Mapping[str, Any]) -> None:
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        raise _MissingArgument(name)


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
    folders = [str(folder) for folder in file.parents[:3]]
    before = set(sys.modules)
    package = ModuleType(_PACKAGE)  # for relative imports
    package.__path__ = folders[:1]
    # Option files parse the command line when they are imported.
    with patch.multiple(sys, path=[folders[0], *sys.path, *folders[1:]], argv=[str(file)], dont_write_bytecode=True):
        try:
            spec = importlib.util.spec_from_file_location(f"{_PACKAGE}.{file.stem.replace('.', '_')}", file)
            assert spec and spec.loader
            sys.modules[_PACKAGE], sys.modules[spec.name] = package, (module := importlib.util.module_from_spec(spec))
            with without_cuda(), explaining(f"importing {file.name}"), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # old code's deprecations are not the user's concern here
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
    named_side, named_scale = (
        re.search(pattern, checkpoint.stem) for pattern in (r"(\d)x\1", r"(?<!\d)(\d)x(?!\d)|(?<!\d)x(\d)")
    )
    given_side = grid[0] if grid else next((arguments[name] for name in GRID_NAMES if name in arguments), None)
    given_scale = next((arguments[name] for name in _SCALE_NAMES if name in arguments), None)
    sides = [given_side] if given_side else [*([int(named_side[1])] if named_side else []), *_SIDES]
    hinted_scale = given_scale or (named_scale and int(named_scale[1] or named_scale[2]))
    scales = [given_scale] if given_scale else list(dict.fromkeys(filter(None, [hinted_scale, *_SCALES])))

    problems = []
    for side in dict.fromkeys(sides):
        fits = {}
        for scale in scales:
            values = dict.fromkeys(GRID_NAMES, side) | dict.fromkeys(_SCALE_NAMES, scale)
            try:
                network = _construct(network_class, values, arguments)
                _load(network, tensors, checkpoint)
            except _MissingArgument:
                raise
            except LfrtError as problem:
                problems.append(problem)
                continue
            has_own_grid = any(hasattr(network, name) for name in GRID_NAMES)
            fits[scale] = UserNetwork(network.eval(), grid or (None if has_own_grid else (side, side)))
        if hinted_scale in fits:
            return fits[hinted_scale]
        # Weights that fit several scales say nothing, unless the network ignores what it is told.
        if len(fits) > 1 and len({network.scale(tile) for network in itertools.islice(fits.values(), 2)}) > 1:
            raise _MissingArgument(_SCALE_NAMES[0])
        if fits:
            return next(iter(fits.values()))
    raise problems[0]


def _construct(network_class: Any, usual: Mapping[str, Any], given: Mapping[str, Any]) -> nn.Module:
    parameters = inspect.signature(network_class).parameters.values()
    values: dict[str, Any] = {}
    takes_any = False
    for parameter in parameters:
        if parameter.kind is parameter.VAR_KEYWORD:
            values |= given
            takes_any = True
        elif parameter.name in given or parameter.name in usual:
            values[parameter.name] = {**usual, **given}[parameter.name]
        elif parameter.name in _NAMESPACE_NAMES and parameter.kind is not parameter.VAR_POSITIONAL:
            values[parameter.name] = _Arguments({"device": "cpu", **usual, **given})
            takes_any = True
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise _MissingArgument(parameter.name)
    if not takes_any and (unknown := sorted(given.keys() - values.keys() - usual.keys())):
        raise LfrtError(
            f"the network has no argument {unknown[0]}; it takes {', '.join(each.name for each in parameters)}"
        )
    with explaining("making the network"):
        network: nn.Module = network_class(**values)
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
