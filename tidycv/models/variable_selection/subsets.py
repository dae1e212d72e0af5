"""The least-squares fit on the best subset of a design's columns, as R's leaps finds it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, one_of, whole_number
from tidycv.core.frames import DataLike
from tidycv.core.rows import Rows
from tidycv.core.running.progress import progress_bar
from tidycv.core.running.threads import one_blas_thread
from tidycv.core.stored import stored_fitter
from tidycv.formula.evaluate import Context
from tidycv.formula.model_frame import ModelFrame, learn
from tidycv.linalg import greedy
from tidycv.linalg.qr import factorize, r_factor
from tidycv.linalg.reduced import Reduced
from tidycv.linalg.subsets import Tick, by_branch_and_bound, by_enumeration
from tidycv.models.boundary.habits import hints_at_r_arguments
from tidycv.models.outputs.scored import Scored
from tidycv.models.protocol import Setting, alike, offers
from tidycv.models.regression.families import GAUSSIAN
from tidycv.models.regression.linear import LinearPredictorModel
from tidycv.models.regression.lm import LinearModel
from tidycv.models.regression.solving.problem import problem_of, read_response

AFTER_SELECTION = (
    "The terms were chosen on these same rows, so the standard errors and p-values are too small.\n"
    "To judge the model, repeat the selection inside each fold with map_models."
)


@one_blas_thread()
def choose_columns(
    columns: Array, y: Array, intercept: bool, sizes: Sequence[int], method: str, is_saturated: bool
) -> Array:
    """The chosen columns of each size, intercept included, as flags of the shape (problems, sizes, columns).

    `columns` (problems, columns, rank) and `y` (problems, rank) are problems that QR has reduced. Only a problem
    that comes alone may have dependent columns. It `is_saturated` if its rank is its number of rows.
    """
    one_of("method", method, ("exhaustive", "forward", "backward"))
    count, rank = columns.shape[1] - intercept, columns.shape[2] - intercept
    if max(sizes) > rank:
        limit = f"{count:,} columns" if rank == count else f"{rank:,} independent columns (of {count:,})"
        raise InputError(
            f"size={max(sizes)} is more than the {limit} that there are to choose from; use size <= {rank}"
        )
    # R is triangular, so leaving out its first row projects the intercept out of the rest.
    columns = columns / (np.linalg.norm(columns, axis=2, keepdims=True) + 1e-300)
    columns, y = columns[:, intercept:, intercept:], y[:, intercept:]
    y = y / (np.linalg.norm(y, axis=1, keepdims=True) + 1e-300)
    usable = np.flatnonzero(np.linalg.norm(columns[0], axis=1) > greedy.ALIASED)
    if method == "backward" and rank < count:  # as in leaps, it starts from the columns that are not aliased
        usable = usable[_independent(columns[0, usable])]
    columns, flags = columns[:, usable], np.zeros((len(y), len(sizes), count + intercept), dtype=bool)
    flags[..., :intercept] = True
    if method == "exhaustive":
        found = _exhaustive(columns, y, sorted(set(sizes)), is_saturated)
    else:
        nested = greedy.forward(columns, y, max(sizes)) if method == "forward" else greedy.backward(columns, y)
        found = {size: nested.subsets(size, len(usable)) for size in sizes}
    flags[..., usable + intercept] = np.stack([found[size] for size in sizes], axis=1)
    return flags


def _independent(columns: Array) -> Array:
    return factorize(np.vstack((columns, columns[0])), None, greedy.ALIASED).kept


def _exhaustive(columns: Array, y: Array, sizes: list[int], is_saturated: bool) -> dict[int, Array]:
    count, rank = columns.shape[1:]
    bounded = [size for size in sizes if size > 1 and _can_bound(count, size, is_saturated)]
    listed = [size for size in sizes if size > 1 and size not in bounded]
    for size in listed:
        if math.comb(count, size) > 2e9 or math.comb(count - 2, size - 2) > 1e6:
            raise InputError(
                f"an exhaustive search for {size} of {count:,} columns has too many subsets to finish; "
                "use method='forward', a smaller size, or glmnet"
            )
    found = {1: greedy.forward(columns, y, 1).subsets(1, count)}
    with _progress(searches=bool(bounded) + len(listed) * len(y)) as tick:
        found |= by_branch_and_bound(columns, y, bounded, tick) if bounded else {}
        for size in listed:
            found[size] = np.array([by_enumeration(*problem, size, tick) for problem in zip(columns, y, strict=True)])
    return found if rank == count else {size: _earliest_basis(columns[0], found[size][0])[None] for size in sizes}


def _can_bound(count: int, size: int, is_saturated: bool) -> bool:
    """Whether branch and bound will finish. Its bounds say little if all the columns together fit the rows exactly."""
    return count <= (22 if is_saturated else 50) or (size > count / 2 and math.comb(count, size - 1) <= 1e7)


@contextmanager
def _progress(searches: int) -> Iterator[Tick]:
    """One bar for some searches, which each report shares of their own work."""
    steps, done = 1_000_000, 0.0

    def advance(share: float) -> None:
        nonlocal done
        before, done = done, done + steps * share / searches
        tick(int(done) - int(before))

    with progress_bar(steps, None, unit="step") as tick:
        yield advance


def _earliest_basis(columns: Array, flags: Array) -> Array:
    """Of the subsets that have the same span as this one, and so the same fit, the one of the earliest columns."""
    basis = np.linalg.qr(columns[flags].T)[0]
    within = np.flatnonzero(np.linalg.norm(columns - columns @ basis @ basis.T, axis=1) <= greedy.ALIASED)
    earliest = np.isin(np.arange(len(flags)), within[_independent(columns[within])])
    return earliest if earliest.sum() == flags.sum() else flags


def subset_coefficients(columns: Array, y: Array, flags: Array) -> Array:
    """The coefficients of the models that `choose_columns` gives, in the same shape, with 0 for the other columns."""
    betas, each = np.zeros(flags.shape), np.arange(len(y))[:, None]
    for at in range(flags.shape[1]):
        chosen = flags[:, at].nonzero()[1].reshape(len(y), -1)
        triangles, size = r_factor(np.concatenate((columns[each, chosen], y[:, None]), axis=1).mT), chosen.shape[1]
        betas[each, at, chosen] = np.linalg.solve(triangles[:, :size, :size], triangles[:, :size, size:])[..., 0]
    return betas


def _reduce(model_frame: ModelFrame) -> tuple[Reduced, int]:
    """The least-squares problem, and its number of rows."""
    problem = problem_of(model_frame, read_response(model_frame, GAUSSIAN))
    with one_blas_thread():
        return Reduced.of(problem.augmented, problem.weights), len(problem.y)


def _predict_many(settings: Sequence[Setting], train: Rows, new: Rows) -> list[Scored | None]:
    """One search serves every size."""
    found: dict[Setting, Scored] = {}
    for group in alike(settings, but=["size"]):
        args = group[0].args
        model_frame = learn(group[0].formula, train, args["context"], args["weights"])
        reduced, nobs = _reduce(model_frame)
        blueprint, rank = model_frame.predictors.blueprint, len(reduced.y)
        if sizes := sizes_of(group, rank - blueprint.terms.intercept):
            columns, y = reduced.columns[None], reduced.y[None]
            flags = choose_columns(
                columns, y, blueprint.terms.intercept, [*sizes.values()], args["method"], rank >= nobs
            )
            betas = subset_coefficients(columns, y, flags)[0]
            model = LinearPredictorModel(blueprint, nobs, GAUSSIAN, None, betas[0])
            found.update(zip(sizes, model.scored_with(betas, new), strict=True))
    return [found.get(setting) for setting in settings]


@stored_fitter
@offers(takes_rows=True, simpler={"size": "smaller"}, predict_many=_predict_many)
@hints_at_r_arguments
def regsubsets(
    formula: str,
    data: DataLike,
    *,
    size: int,
    method: str = "exhaustive",
    weights: str | None = None,
    context: Context | None = None,
) -> LinearModel:
    """Fit the `lm` on the best `size` columns of the design, as `regsubsets` of R's leaps chooses them.

    The intercept is always kept, and does not count. Each dummy of a factor is a column of its own. `method` is
    "exhaustive", "forward" or "backward". Under `map_models`, each training part gets a search of its own.

    >>> data = {"x": [1, 2, 3, 4, 5], "z": [0, 1, 1, 0, 0], "y": [1, 3, 2, 5, 4]}
    >>> {name: round(value, 2) for name, value in tc.regsubsets("y ~ z + x", data, size=1).coef.items()}
    {'(Intercept)': 0.6, 'x': 0.8}
    """
    size = whole_number("size", size)
    model_frame = learn(formula, Rows.of(data), context, weights)
    reduced, nobs = _reduce(model_frame)
    intercept = model_frame.predictors.blueprint.terms.intercept
    flags = choose_columns(reduced.columns[None], reduced.y[None], intercept, [size], method, len(reduced.y) >= nobs)
    model = LinearModel(model_frame, GAUSSIAN, weights=weights, columns=np.flatnonzero(flags))
    model.notes = (f"The best {size} of {flags.size - intercept:,} columns, by {method} search.", AFTER_SELECTION)
    return model


def sizes_of(settings: Sequence[Setting], largest: int) -> dict[Setting, int]:
    """Each setting's size. One that is too large is left out, to be refused by a fit of its own."""
    sizes = {setting: whole_number("size", setting.args.get("size")) for setting in settings}
    return {setting: size for setting, size in sizes.items() if size <= largest}
