"""The errors of scores under each scheme. `make simulate` measures them on more runs and schemes."""

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data
from scipy import fft, stats

import tidycv as tc
from tidycv.metrics.standard_errors import Windows

DATA = sample_data(200).with_columns(t=pl.int_range(200))


def std_err(results, metric=tc.mae, **options):
    return tc.collect_metrics(results, metric, **options)["std_err"].to_list()


@pytest.mark.parametrize(
    ("count", "width", "stride"), [(150, 14, 1), (12, 14, 1), (5, 30, 30), (6, 30, 25), (99, 1, 1)]
)
def test_windows_give_the_true_variance_of_a_mean_and_a_test_of_the_right_size(count, width, stride):
    rows = np.arange(count)[:, None] * stride + np.arange(width)
    windows = Windows.of(rows.ravel(), np.full(count, width), np.arange(count))
    scores = np.random.default_rng(1).normal(size=(3000, rows.max() + 1))[:, rows].mean(axis=-1)
    means = scores.mean(axis=1)
    errors = windows.std_err(scores - means[:, None])
    assert np.mean(errors**2) == pytest.approx(means.var(), rel=0.1)
    assert np.mean(abs(means / errors) > stats.t.isf(0.025, windows.df)) == pytest.approx(0.05, abs=0.015)


def test_disjoint_windows_get_the_cosine_estimate():
    results = tc.map_models(tc.rolling_origin(DATA, 40, 4, skip=3), tc.lm, ["y ~ poly(x, 3)", "y ~ z"])
    cubic, line = tc.add_metrics(results, tc.mae)["mae"].to_numpy().reshape(2, 40)

    def error(scores):
        return np.sqrt(np.mean(fft.dct(scores, norm="ortho")[1:5] ** 2) / 40)

    assert_close(std_err(results), [error(cubic), error(line)])
    want = 2 * stats.t.sf(abs(np.mean(line - cubic)) / error(line - cubic), 4)
    assert tc.compare_models(results, tc.mae)["p_value"][1] == pytest.approx(want)


def test_the_order_in_time_comes_from_the_cells_or_else_from_the_ids():
    shuffled = DATA[tc.Rng(1).sample(200)]
    want = std_err(tc.map_models(tc.rolling_origin(DATA, 100, 10), tc.lm, "y ~ x"))
    results = tc.map_models(tc.rolling_origin(shuffled, 100, 10, order_by="t"), tc.lm, "y ~ x")
    results = results[tc.Rng(2).sample(len(results))]
    assert_close(std_err(results.with_columns(id=pl.int_range(pl.len()).cast(str))), want)
    assert_close(std_err(results.select(pl.exclude(pl.Object))), want)


def test_a_bootstrap_counts_its_distinct_rows():
    results = tc.map_models(tc.bootstrap(DATA, 200, seed=1), tc.lm, "y ~ 1")
    assert std_err(results, tc.mse)[0] == pytest.approx(
        ((DATA["y"] - DATA["y"].mean()) ** 2).std() / 200**0.5, rel=0.15
    )
    assert std_err(results.select(pl.exclude(pl.Object))) == std_err(results)


def test_where_there_is_no_valid_error_it_is_null():
    folds = tc.crossv_kfold(DATA, seed=1)
    assert std_err(tc.map_models(folds, tc.lm, "y ~ x", include_train=True).filter(set="train")) == [None]
    assert std_err(tc.map_models(pl.concat([folds, tc.bootstrap(DATA, 3)]), tc.lm, "y ~ x")) == [None]
    assert std_err(tc.map_models(tc.crossv_manual(DATA, [(range(9), range(9, 20))] * 3), tc.lm, "y ~ x")) == [None]
    assert std_err(tc.fit_with(DATA, tc.lm, "y ~ x", by="g"))[0] > 0
