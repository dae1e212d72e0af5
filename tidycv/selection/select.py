"""Choose a candidate, and test it once."""

import numpy as np
import polars as pl

from tidycv.core.checks import brief, suggest
from tidycv.core.notices import warn
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.engine import Options, fit_all
from tidycv.metrics.metric import Metric
from tidycv.resample.split import Split, final_resample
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
    results: pl.DataFrame, metric: Metric, *, simplest: str | pl.Expr, common_rows: bool = False
) -> Candidate:
    """The simplest candidate whose mean is within one standard error of the best.

    `simplest` is a column or an expression, smaller being simpler: `"degree"`, or `-pl.col("k")`. Of equally
    simple candidates the better wins. It refuses what `select_best` refuses.

    >>> folds = tc.crossv_kfold(tc.datasets.cubic(), 5, seed=1)
    >>> results = tc.map_models(folds, tc.knn, "y ~ x", grid={"k": range(1, 16)})
    >>> tc.select_one_se(results, tc.rmse, simplest=-pl.col("k")).params["k"] >= 2
    True
    """
    ranking = Ranking(results, metric, common_rows, None)
    error = ranking.summary.std_err[0, ranking.best]
    if not np.isfinite(error):
        raise ValueError(
            "there is no standard error with a single resample or with leave-one-out; use crossv_kfold, or select_best"
        )
    labels = ranking.summary.labels()
    if not isinstance(simplest, str | pl.Expr):
        raise TypeError(f"simplest must be a column name or a polars expression, not {brief(simplest)}")
    for name in [simplest] if isinstance(simplest, str) else simplest.meta.root_names():
        if name not in labels.columns:
            raise ValueError(
                f"simplest uses {name!r}, which is no label of the candidates; {suggest(name, labels.columns)}"
            )
    near = ranking.within(ranking.loss[ranking.best] + error)
    sizes = (labels[simplest] if isinstance(simplest, str) else labels.select(simplest).to_series()).gather(near)
    if sizes.has_nulls():
        label = labels["candidate"][int(near[sizes.is_null().arg_true()[0]])]
        raise ValueError(f"simplest is null for {label}, which is in the running; fill it in, or filter the results")
    ranks = sizes.rank("dense").to_numpy()
    return ranking.candidate(ranking.first_best(near[ranks == 1]))


def last_fit(split: Split, candidate: Candidate) -> pl.DataFrame:
    """Refit a candidate on the training and validation rows together, and predict the test rows.

    Returns a results frame of one row, with `set` "test". Its row numbers count in the data that was split.

    >>> split = tc.initial_split(tc.datasets.cubic(), 0.6, valid=0.2, seed=1)
    >>> best = tc.validation_set(split).pipe(tc.map_models, tc.lm, "y ~ x").pipe(tc.select_best, tc.rmse)
    >>> tc.last_fit(split, best).select("set", "n_train").row(0)
    ('test', 20)
    """
    resample = final_resample(split)
    if not isinstance(candidate, Candidate):
        raise TypeError(f"candidate must come from select_best or select_one_se, not be {brief(candidate)}")
    if candidate.chosen_on and candidate.chosen_on[0].data.equals(split.data):
        is_test = np.bincount(split.test_idx, minlength=split.data.height) > 0
        if any(is_test[part.idx].any() for part in candidate.chosen_on):
            warn(
                f"{candidate.label} was chosen on resamples that hold test rows, so this test score is optimistic; "
                "choose it on crossv_kfold(split.train) or validation_set(split)"
            )
    return fit_all(resample, [candidate], Options(("test",), sweep=False, n_jobs=1))
