"""What a race and a search save on a full grid, and what they lose. Run `python -m benchmarks.searches`.

LightGBM has 30 candidates from a space-filling grid, on 10 folds. Each method's choice is scored on all those folds,
and compared with the grid's winner. Times are CPU seconds on one thread.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import optuna  # noqa: F401  (so that no search is charged for the import)
import polars as pl
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import stats
from sklearn import model_selection
from sklearn.datasets import load_breast_cancer
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.metrics import log_loss, make_scorer
from statsmodels.datasets import fair

import tidycv as tc

SPACE = {
    "learning_rate": stats.loguniform(0.01, 0.5),
    "num_leaves": range(2, 41),
    "min_child_samples": range(5, 61),
    "colsample_bytree": stats.uniform(0.3, 0.7),
}
CANDIDATES, FOLDS, SEARCHED = 30, 10, 15
FORMULA = "y ~ ."
# The first round of halving holds out so few rows that they may all have one class.
LOG_LOSS = make_scorer(log_loss, greater_is_better=False, response_method="predict_proba", labels=[False, True])


class Task(NamedTuple):
    name: str
    data: pl.DataFrame
    booster: type
    metric: tc.Metric
    scoring: Any


def tasks() -> Iterator[Task]:
    diamonds = tc.datasets.diamonds().sample(3000, seed=1).rename({"y": "width"})
    diamonds = diamonds.with_columns(y=pl.col("price").log()).drop("price")
    yield Task("diamonds", diamonds, LGBMRegressor, tc.rmse, "neg_root_mean_squared_error")
    x, y = load_breast_cancer(return_X_y=True)
    yield Task("breast cancer", pl.DataFrame(x).with_columns(y=y == 1), LGBMClassifier, tc.log_loss, LOG_LOSS)
    affairs = pl.from_pandas(fair.load_pandas().data).with_columns(y=pl.col("affairs") > 0).drop("affairs")
    yield Task("affairs", affairs, LGBMClassifier, tc.log_loss, LOG_LOSS)


def timed(call: Callable[..., Any], *args: Any, **named: Any) -> tuple[Any, float]:
    start = time.process_time()
    return call(*args, **named), time.process_time() - start


def halving(task: Task, booster: Any, folds: pl.DataFrame, grid: pl.DataFrame, seed: int) -> Any:
    """scikit-learn's successive halving, at its defaults, on the same folds and candidates."""
    pairs = [(train.idx, test.idx) for train, test in folds["train", "test"].rows()]
    rows = [{name: [value] for name, value in row.items()} for row in grid.to_dicts()]
    options = {"cv": pairs, "scoring": task.scoring, "refit": False, "random_state": seed}
    design = tc.design(FORMULA, task.data)
    return model_selection.HalvingGridSearchCV(booster, rows, **options).fit(design.x[:, 1:], task.data["y"].to_numpy())


def compared(task: Task, seed: int) -> Iterator[dict[str, Any]]:
    booster = task.booster(n_jobs=1, verbose=-1, random_state=seed)
    folds = tc.crossv_kfold(task.data, FOLDS, seed=seed)
    grid = tc.grid_space_filling(SPACE, CANDIDATES, seed=seed)
    common = (folds, tc.estimator(booster), FORMULA)
    full, full_time = timed(tc.map_models, *common, grid=grid)
    scores = tc.collect_metrics(full, task.metric)

    def row(method: str, fits: int, seconds: float, score: float) -> dict[str, Any]:
        shares = {"fits": fits / full.height, "time": seconds / full_time, "worse": score / scores["mean"].min() - 1}
        return {"data": task.name, "method": method, "grid_seconds": full_time} | shares

    race, seconds = timed(tc.race_models, *common, grid=grid, metric=task.metric)
    yield row("race_models", race.height, seconds, tc.collect_metrics(race, task.metric)["mean"].min())
    found, seconds = timed(tc.search_models, *common, space=SPACE, metric=task.metric, n=SEARCHED, seed=seed)
    yield row("search_models", found.height, seconds, tc.collect_metrics(found, task.metric)["mean"].min())
    halved, seconds = timed(halving, task, booster, folds, grid, seed)
    score = scores.filter(**halved.best_params_)["mean"].item()
    yield row("HalvingGridSearchCV", sum(halved.n_candidates_) * FOLDS, seconds, score)


class Slow:
    """A model whose fit takes 50 ms of CPU time."""

    def __init__(self, formula: str, data: pl.DataFrame, learning_rate: float, **others: Any) -> None:
        self.formula, self.guess = formula, learning_rate
        end = time.process_time() + 0.05
        while time.process_time() < end:
            pass

    def predict(self, data: pl.DataFrame) -> np.ndarray:
        return np.full(data.height, 20 + self.guess)


def overheads() -> Iterator[str]:
    """All the time beyond the fits' own 50 ms, once the libraries are imported."""
    common = (tc.crossv_kfold(tc.datasets.cubic(1000), FOLDS, seed=1), Slow, "y ~ x")
    grid = tc.grid_space_filling(SPACE, 25, seed=1)
    tc.search_models(*common, space=SPACE, metric=tc.rmse, n=1)
    calls = {
        tc.map_models: {"grid": grid},
        tc.race_models: {"grid": grid, "metric": tc.rmse},
        tc.search_models: {"space": SPACE, "metric": tc.rmse, "seed": 1},
    }
    for call, options in calls.items():
        results, seconds = timed(call, *common, **options)
        yield f"{call.__name__}: {seconds / (0.05 * results.height) - 1:.1%} on top of {results.height} fits"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=[1, 2], help="each draws the folds and the grid")
    rows = []
    for seed in parser.parse_args().seeds:
        for task in tasks():
            rows += compared(task, seed)
            print(*rows[-3:], sep="\n", flush=True)
    if rows:
        groups = pl.DataFrame(rows).group_by("data", "method", maintain_order=True)
        print(groups.agg(pl.all().mean(), worst=pl.col("worse").max()))
    print(*overheads(), sep="\n")


if __name__ == "__main__":
    main()
