"""Candidates: a fitter, a formula and their arguments."""

import copy
import functools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tidycv.core.checks import SpecError, brief, suggest
from tidycv.core.frames import DataLike
from tidycv.core.rng import Rng, fix_seed, repeatable
from tidycv.core.rows import Resample, Rows
from tidycv.core.schema import RESULTS_COLUMNS
from tidycv.core.stored import stored
from tidycv.fitting.grid import Grid, grid_rows, shown_value
from tidycv.formula.model_frame import checked_context
from tidycv.formula.syntax.writing import names_in, write_in
from tidycv.models.boundary.calling import Parameters, call_fitter, name_of, parameters_of
from tidycv.models.boundary.foreign import Origin
from tidycv.models.boundary.habits import refuse_habits
from tidycv.models.protocol import FittedModel, Fitter, Setting, identities, offered
from tidycv.resample.copies import handing_out

Formulas = str | Sequence[str] | Mapping[str, str] | None


@stored("candidate", omit=["chosen_on", "defaults"])
@dataclass(frozen=True, repr=False, eq=False)
class Candidate:
    """One way to model the data: its `.label`, its `.formula`, its own grid values `.params`, and `.fit(data)`.

    >>> results = tc.crossv_loo(tc.datasets.cubic()).pipe(tc.map_models, tc.knn, "y ~ x", grid={"k": [2, 20]})
    >>> tc.select_best(results, tc.rmse)
    <Candidate knn(y ~ x, k=2)>
    """

    label: str
    formula: str
    params: dict[str, Any]
    fitter: Fitter | None = None
    args: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    # The cells on which it was chosen, so that `last_fit` can tell if they held test rows.
    chosen_on: tuple[Resample, ...] = ()
    # The fitter's, so that a grid finds them once. They are not stored, since a later release may add to them.
    defaults: dict[str, Any] | None = None

    @cached_property
    def setting(self) -> Setting:
        """The formula and all the arguments, with the fitter's defaults."""
        defaults = self.defaults
        if defaults is None:
            defaults = {} if self.fitter is None else parameters_of(self.fitter).defaults
        return Setting(self.formula, defaults | self.args)

    def origin(self, data: DataLike) -> Origin:
        """How its fit to `data` came about."""
        return Origin(self.formula, Rows.of(data), self.args.get("context"))

    def fit(self, data: DataLike) -> FittedModel:
        """Fit this candidate to `data`, and give the model as its fitter returns it."""
        if self.fitter is None:
            raise ValueError(
                f"{self.label} came from results without a model column, so its fitter is unknown; "
                "call the fitter yourself, with its .formula and all the arguments that the results were made with"
            )
        with repeatable(self.seed), handing_out(data):
            return call_fitter(self.fitter, self.formula, data, self.args)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"chosen_on": ()}  # a pickle should not carry the data

    def __repr__(self) -> str:
        return f"<Candidate {self.label}>"


def _named_formulas(formulas: Formulas) -> list[tuple[str | None, str]]:
    if isinstance(formulas, Mapping):
        named: list[tuple[str | None, str]] = [(str(key), formula) for key, formula in formulas.items()]
    else:
        named = [(None, formula) for formula in ([formulas] if isinstance(formulas, str) else formulas or ())]
    if not named or not all(isinstance(formula, str) for _, formula in named):
        raise TypeError(f"formulas must be R text such as 'y ~ x', or a list or dict of such, not {brief(formulas)}")
    return named


def _check_names(
    names: Collection[str],
    used: set[str],
    columns: Collection[str],
    args: dict[str, Any],
    taken: Parameters,
    fitter: str,
) -> None:
    for name in names:
        if name in RESULTS_COLUMNS:
            raise SpecError(f"the grid name {name!r} is a column of the results; rename it")
        if name in used and name in columns:
            raise SpecError(f"the grid name {name!r} is also a data column in the formula; rename the grid name")
        if name in args:
            raise SpecError(f"{name!r} is given both in grid and as an argument; keep one")
        if name not in used and name not in taken and not taken.is_open:
            hint = suggest(name, [*sorted(used - {*columns}), *taken])
            raise SpecError(f"the grid name {name!r} is neither in the formula nor an argument of {fitter}; {hint}")
    if not taken.is_open:
        refuse_habits(fitter, args, taken)
    for name in args:
        if name not in taken and not taken.is_open:
            raise TypeError(f"{fitter} has no argument {name!r}; {suggest(name, taken)}")
        if isinstance(args[name], range) and isinstance(taken.get(name), int):
            raise TypeError(f"{name}={args[name]} has many values; to try each, pass grid={{{name!r}: {args[name]}}}")


def _detached(args: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with copies of those that a user might edit later, which must change no finished result."""
    if isinstance(args.get("context"), Mapping):
        args = args | {"context": checked_context(args["context"])}
    return args | {"family": copy.deepcopy(args["family"])} if "family" in args else args


def make_candidates(
    fitter: Fitter, formulas: Formulas, grid: Grid, args: dict[str, Any], columns: Collection[str]
) -> list[Candidate]:
    """Every distinct pair of a formula and a grid row, in the order given."""
    while isinstance(fitter, functools.partial) and not fitter.args:
        args = fitter.keywords | args
        fitter = fitter.func
    formulas = offered(fitter, "default_formula") if formulas is None else formulas
    args = _detached(args)
    taken, name = parameters_of(fitter), name_of(fitter)
    rows = grid_rows(grid)
    named = _named_formulas(formulas)
    uses = [names_in(formula) if rows[0] else set() for _, formula in named]
    anywhere = set().union(*uses)
    _check_names(rows[0], anywhere, columns, args, taken, name)
    shown = {key: value for key, value in args.items() if not isinstance(value, Rng)}
    # Randomness is fixed beforehand, so that a cell gives the same model wherever and whenever it is fitted.
    seed, entropy = args.get("seed", taken.get("seed", 0)), fix_seed(None)
    if (seed is None or isinstance(seed, Rng)) and "seed" not in rows[0]:
        args = args | {"seed": fix_seed(seed)}

    defaults = taken.defaults
    found: dict[tuple[Any, ...], Candidate] = {}
    for (key, formula), used in zip(named, uses, strict=True):
        for row in rows:
            written = {k: value for k, value in row.items() if k in used}
            passed = {k: value for k, value in row.items() if k not in used and (k in taken or k not in anywhere)}
            params = {k: value for k, value in row.items() if k in written or k in passed}
            text = write_in(formula, written, columns)
            settings = [f"{k}={shown_value(value)}" for k, value in (passed | shown if key is None else params).items()]
            label = f"{name}({', '.join([text, *settings])})" if key is None else ", ".join([key, *settings])
            found.setdefault(
                (label, text, *identities(passed.values())),
                Candidate(label, text, params, fitter, args | passed, entropy, defaults=defaults),
            )
    return told_apart(list(found.values()))


def told_apart(candidates: list[Candidate]) -> list[Candidate]:
    """Number the candidates that share a label, from the second on."""
    seen: Counter[str] = Counter()
    for at, candidate in enumerate(candidates):
        seen[candidate.label] += 1
        if seen[candidate.label] > 1:
            candidates[at] = replace(candidate, label=f"{candidate.label} #{seen[candidate.label]}")
    return candidates
