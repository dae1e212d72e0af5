"""Read and change the settings of an unfitted estimator, in all its parts and in the grids of its searches."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from tidycv.core.estimators.introspection import is_a, is_frozen, parts_of
from tidycv.core.running.notices import importing
from tidycv.core.signatures import signature_of


def own_parts(estimator: Any) -> list[Any]:
    """The parts that a fit will train, and that may therefore be changed."""
    return list(parts_of(estimator, lambda part: not is_frozen(part)))


def _grid_entries(params: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """For each list of values that a search tries: the setting's own name, the grid, and its key there."""
    grids = params.get("param_grid") or params.get("param_distributions") or []
    for grid in grids if isinstance(grids, list | tuple) else [grids]:
        for key, values in grid.items():
            if isinstance(values, list | tuple):
                yield key.rpartition("__")[2], grid, key


def values_of(estimator: Any, *names: str) -> Iterator[Any]:
    """Every value that the settings of these names have, or that a search will try."""
    for part in own_parts(estimator):
        params = part.get_params(deep=False)
        yield from (params[name] for name in names if name in params)
        for name, grid, key in _grid_entries(params):
            yield from grid[key] if name in names else ()


def change_settings(estimator: Any, **changes: Callable[[Any], Any]) -> None:
    """Replace each value that `values_of` gives for a name by what that name's function makes of it."""
    for part in own_parts(estimator):
        params = part.get_params(deep=False)
        if changed := {name: change(params[name]) for name, change in changes.items() if name in params}:
            part.set_params(**changed)
        for name, grid, key in _grid_entries(params):
            if name in changes:
                grid[key] = [changes[name](value) for value in grid[key]]


def _shuffles_unseeded(part: Any) -> bool:
    """From scikit-learn 1.9, a TargetEncoder takes a seed only through a splitter."""
    if not is_a(part, "TargetEncoder") or not isinstance(getattr(part, "cv", None), int):
        return False
    has_seed = getattr(part, "random_state", "deprecated") != "deprecated"
    return bool(getattr(part, "shuffle", True)) and not has_seed


def _target_splitter(encoder: Any, seed: int, has_classes: Callable[[], bool]) -> Any:
    """The splitter that a TargetEncoder would choose, with a seed."""
    with importing():
        from sklearn.model_selection import KFold, StratifiedKFold

    is_stratified = has_classes() if encoder.target_type == "auto" else encoder.target_type != "continuous"
    splitter = StratifiedKFold if is_stratified else KFold
    return splitter(encoder.cv, shuffle=True, random_state=seed)


def fill_seeds(estimator: Any, draw: Callable[[], int], has_classes: Callable[[], bool]) -> None:
    """Fill each `random_state` that is left at None: those of the parts, their splitters and their score functions.

    `draw` gives the seed, and `has_classes` says whether the response has classes. Each is called only if needed.
    """
    seed = cache(draw)
    for part in own_parts(estimator):
        params = part.get_params(deep=False)
        unseeded = [name for name, value in params.items() if name.endswith("random_state") and value is None]
        if unseeded and params.get("seed") is None:  # the boosters also take it under this name
            part.set_params(**dict.fromkeys(unseeded, seed()))
        if _shuffles_unseeded(part):
            part.cv = _target_splitter(part, seed(), has_classes)

    def seeded_splitter(cv: Any) -> Any:
        if getattr(cv, "random_state", 0) is None and getattr(cv, "shuffle", True):
            cv.random_state = seed()
        return cv

    def seeded_function(function: Any) -> Any:
        parameter = signature_of(function).parameters.get("random_state") if callable(function) else None
        return partial(function, random_state=seed()) if parameter and parameter.default is None else function

    change_settings(estimator, cv=seeded_splitter, score_func=seeded_function)
