"""Choose a candidate, and test it once."""

from typing import Any

import numpy as np
import polars as pl

from tidycv.core.checks import InputError, KindError, SpecError, brief, one_of, suggest
from tidycv.core.running.notices import warn
from tidycv.fitting.candidate import Candidate, make_candidates
from tidycv.fitting.engine import RunOptions, fit_all
from tidycv.metrics.metric import Metric
from tidycv.models.protocol import Fitter, offered
from tidycv.resample.split import Split, final_resample
from tidycv.selection.overlap import why_optimistic
from tidycv.selection.ranking import Ranking


def select_best(
    results: pl.DataFrame, metric: Metric, *, common_rows: bool = False, pooled: bool | None = None
) -> Candidate:
    """The candidate with the best mean validation score. A tie goes to the first; one with a failure never wins.

    It refuses in-sample and test scores, and candidates that differ in their resamples, their response or the
    rows that they could predict. See `collect_metrics` for `common_rows` and `pooled`.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(), 5, repeats=10, seed=1)
    >>> results = tc.map_models(folds, tc.lm, "y ~ poly(x, degree)", grid={"degree": range(1, 9)})
    >>> tc.select_best(results, tc.rmse).params
    {'degree': 3}
    """
    ranking = Ranking(results, metric, common_rows, pooled)
    return ranking.candidate(ranking.best)


def select_one_se(
    results: pl.DataFrame,
    metric: Metric,
    *,
    simplest: str | pl.Expr | None = None,
    common_rows: bool = False,
    pooled: bool | None = None,
) -> Candidate:
    """The simplest candidate whose mean is within one standard error of the best, as cv.glmnet's `lambda.1se`.

    `simplest` is a column or an expression, smaller being simpler: `"degree"`, or `-pl.col("span")`. Leave it out
    where the fitter declares what is simpler: a larger `penalty`, a smaller `size`, a larger `k` of `knn`. Several
    such settings count in the order of the grid. Of equally simple candidates the better wins. It refuses what
    `select_best` refuses. cv.glmnet's own choice is that of `mse` or `log_loss` with `pooled=True`.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(), 5, seed=1)
    >>> results = tc.map_models(folds, tc.knn, "y ~ x", grid={"k": range(1, 16)})
    >>> tc.select_one_se(results, tc.rmse).params["k"] >= 2
    True
    """
    ranking = Ranking(results, metric, common_rows, pooled)
    error = ranking.summary.std_err[0, ranking.best]
    if not np.isfinite(error):
        raise InputError(
            f"there is no standard error of {ranking.summary.metrics[0].name} here: that needs several resamples of "
            "one scheme, and a pooled score must be a mean over rows or its root; use crossv_kfold without "
            "pooled=True, or select_best"
        )
    labels, near = ranking.summary.labels(), ranking.within(ranking.loss[ranking.best] + error)
    for complexity in _complexities(labels, simplest, _declared_directions(ranking)):
        values = complexity.gather(near)
        if values.has_nulls():
            label = labels["candidate"][int(near[values.is_null().arg_true()[0]])]
            raise InputError(
                f"{label} is within one standard error, but its {complexity.name} is null; give simplest= a column "
                "that every candidate has, or filter the results"
            )
        near = near[values.rank("dense").to_numpy() == 1]
    return ranking.candidate(ranking.first_best(near))


def _declared_directions(ranking: Ranking) -> dict[str, str]:
    """Which way is simpler, for each grid name that went to a fitter which says so, and not into the formula."""
    directions: dict[str, str] = {}
    for candidate in filter(None, map(ranking.fitted_by, range(len(ranking.loss)))):
        declared = offered(candidate.fitter, "simpler", {})
        directions |= {name: declared[name] for name in candidate.params if name in declared and name in candidate.args}
    return directions


def _complexities(labels: pl.DataFrame, simplest: str | pl.Expr | None, directions: dict[str, str]) -> list[pl.Series]:
    """One or more columns with a value for each candidate, in which smaller is simpler."""
    for name, direction in directions.items():
        one_of(f"simpler[{name!r}]", direction, ("smaller", "larger"))
    if simplest is None:
        names = [name for name in labels.columns if name in directions]
        if not names:
            raise SpecError(
                "no fitter here says which of these settings is simpler; pass simplest=, a column or an expression "
                "in which smaller is simpler, such as simplest='degree'"
            )
        return [-labels[name] if directions[name] == "larger" else labels[name] for name in names]
    if not isinstance(simplest, str | pl.Expr):
        raise KindError(f"simplest must be a column name or a polars expression, not {brief(simplest)}")
    for name in [simplest] if isinstance(simplest, str) else simplest.meta.root_names():
        if name not in labels.columns:
            raise SpecError(
                f"simplest uses {name!r}, which is no label of the candidates; {suggest(name, labels.columns)}"
            )
    if isinstance(simplest, pl.Expr):
        return [labels.select(simplest).to_series()]
    if directions.get(simplest) == "larger":
        raise SpecError(
            f"simplest={simplest!r} would choose the smallest {simplest}, but a larger one is simpler; "
            f"leave simplest out, or pass -pl.col({simplest!r})"
        )
    return [labels[simplest]]


def last_fit(split: Split, candidate: Candidate | Fitter, formula: str | None = None, **args: Any) -> pl.DataFrame:
    """Refit `candidate` on the training and validation rows of `split` together, and predict its test rows.

    For a model that you picked by hand, give its fitter in place of a candidate, then its `formula` and any `args`.
    Returns a results frame of one row, with `set` "test". Its row numbers count in the data that was split.

    >>> split = tc.initial_split(tc.datasets.cubic(), 0.6, valid=0.2, seed=1)
    >>> best = tc.validation_set(split).pipe(tc.map_models, tc.lm, "y ~ x").pipe(tc.select_best, tc.rmse)
    >>> tc.last_fit(split, best).select("set", "n_train").row(0)
    ('test', 20)
    >>> tc.last_fit(split, tc.knn, "y ~ x", k=3)["candidate"].item()
    'knn(y ~ x, k=3)'
    """
    resample = final_resample(split)
    if not isinstance(candidate, Candidate):
        candidate = _picked_by_hand(candidate, formula, args, split)
    elif formula is not None or args:
        raise SpecError("a candidate has its own formula and arguments; leave them out, or give a fitter in its place")
    if candidate.chosen_on and (reason := why_optimistic(candidate.chosen_on, split)):
        warn(f"{candidate.label} was chosen {reason}")
    return fit_all(resample, [candidate], RunOptions(("test",), sweep=False, n_jobs=1))


def _picked_by_hand(fitter: Fitter, formula: str | None, args: dict[str, Any], split: Split) -> Candidate:
    if not callable(fitter) and not hasattr(fitter, "fit"):  # `make_candidates` has a hint for an estimator
        raise KindError(f"last_fit takes a candidate from select_best, or a fitter and a formula, not {brief(fitter)}")
    if "grid" in args or not isinstance(formula, str | None):
        raise SpecError("the test rows are for one model; choose among several with map_models and select_best")
    (candidate,) = make_candidates(fitter, formula, None, args, split.data.columns)
    return candidate
