"""Intervals for the score of one held-out part, and the comparison on one validation set."""

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

import tidycv as tc
from tidycv.metrics.draws import Units, scores_of_draws
from tidycv.metrics.intervals import parts_of, units_of_part
from tidycv.metrics.stacked import StackedPredictions

DATA = sample_data(600).with_columns(shop=pl.int_range(600) // 7, day=pl.int_range(600).reverse() // 2)
SPLITS = {
    "rows": tc.initial_split(DATA, 0.4, valid=0.3, seed=1),
    "groups": tc.initial_split(DATA, 0.4, valid=0.3, group="shop", seed=1),
    "times": tc.initial_time_split(DATA, 0.4, valid=0.3, order_by="day"),
}
ORACLES = {
    tc.roc_auc: lambda y, p, w: roc_auc_score(y, p),
    tc.average_precision.weighted("w"): lambda y, p, w: average_precision_score(y, p, sample_weight=w),
    tc.f1: lambda y, p, w: f1_score(y, p > 0.5),
    tc.rmse.weighted("w"): lambda y, p, w: np.average((y - p) ** 2, weights=w) ** 0.5,
    tc.brier: lambda y, p, w: np.mean((y - p) ** 2),
    tc.Metric.from_numpy("median", lambda y, p: np.median(abs(y - p))): lambda y, p, w: np.median(abs(y - p)),
}


@pytest.mark.parametrize("kind", SPLITS)
@pytest.mark.parametrize("metric", ORACLES, ids=repr)
def test_a_draw_scores_as_its_rows_do(kind, metric):
    final = tc.last_fit(SPLITS[kind], tc.glm, "ill ~ round(z, 1)", family="binomial")
    stacked = StackedPredictions(final)
    (part,) = parts_of(stacked, metric, [0])
    units = units_of_part(stacked, 0, part)
    table = tc.collect_predictions(final, columns=["w", "shop", "day"]).sort("row")
    assert units.name == kind
    assert units.count == table[{"rows": "row", "groups": "shop", "times": "day"}[kind]].n_unique()
    columns = table.select(pl.col("truth").cast(float), "prob", "w").to_numpy()
    draws = [np.concatenate([np.flatnonzero(units.codes == unit) for unit in each]) for each in next(units.draws(4, 1))]
    assert_close(scores_of_draws([part], units, 4, 1)[0], [ORACLES[metric](*columns[rows].T) for rows in draws])


@given(st.integers(4, 60), st.integers(1, 4))
def test_blocks_are_runs_that_wrap_round(count, block):
    (drawn,) = Units(np.arange(count), count, "times", block).draws(5, 1)
    assert drawn.shape == (5, count)
    assert (np.delete(np.diff(drawn), np.s_[block - 1 :: block], axis=1) % count == 1).all()


def test_the_interval_of_a_mean_is_near_students():
    final = tc.last_fit(SPLITS["rows"], tc.lm, "y ~ x")
    errors = tc.collect_predictions(final).select((pl.col("truth") - pl.col("pred")).abs()).to_series()
    table = tc.score_intervals(final, tc.mae, level=0.8, n=20_000, seed=1)
    assert_close(table["conf_low", "conf_high"].row(0), stats.ttest_1samp(errors, 0).confidence_interval(0.8), 2e-3)
    assert table.equals(tc.score_intervals(final, tc.mae, level=0.8, n=20_000, seed=1))


def test_a_comparison_on_one_validation_set_is_near_the_paired_t_test():
    results = tc.map_models(tc.validation_set(SPLITS["rows"]), tc.lm, ["y ~ x + z", "y ~ x + w"])
    errors = tc.collect_predictions(results).select((pl.col("truth") - pl.col("pred")).abs()).to_numpy().reshape(2, -1)
    want = stats.ttest_rel(*errors[np.argsort(-errors.mean(axis=1))]).confidence_interval()
    low, high = tc.compare_models(results, tc.mae)["conf_low", "conf_high"].row(1)
    assert high - low == pytest.approx(want.high - want.low, rel=0.07)


def test_copies_of_a_row_within_a_group_do_not_narrow_the_interval():
    def width(data):
        final = tc.last_fit(tc.initial_split(data, group="id", seed=1), tc.lm, "y ~ x")
        low, high = tc.score_intervals(final, tc.rmse, seed=1)["conf_low", "conf_high"].row(0)
        return high - low

    data = DATA.with_row_index("id")
    assert width(pl.concat([data] * 5)) == pytest.approx(width(data))


def test_a_failed_candidate_has_no_interval():
    with pytest.warns(UserWarning, match="fail"):
        results = tc.map_models(tc.validation_set(SPLITS["rows"]), tc.knn, "y ~ x", grid={"k": [3, 500]})
    assert tc.score_intervals(results, tc.rmse, seed=1)["conf_low"].is_null().to_list() == [False, True]


def test_draws_that_lack_a_class_are_counted():
    data = pl.DataFrame({"x": range(40), "y": [at in (3, 9, 30) for at in range(40)]})
    final = tc.last_fit(tc.initial_time_split(data, 0.5), tc.glm, "y ~ x", family="binomial")
    with pytest.warns(UserWarning, match=r"undefined on \d+ of 2,000 draws"):
        tc.score_intervals(final, tc.roc_auc, seed=1)


def test_results_without_their_scheme_get_a_warning_and_no_p_value():
    results = tc.map_models(tc.validation_set(SPLITS["groups"]), tc.lm, ["y ~ x", "y ~ z"])
    plain = results.select(pl.exclude(pl.Object))
    with pytest.warns(UserWarning, match="drawn one by one"):
        tc.score_intervals(plain, tc.rmse, seed=1)
    assert tc.compare_models(plain, tc.rmse)["p_value"][1] is None


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        (tc.map_models(tc.crossv_kfold(DATA, seed=1), tc.lm, "y ~ x"), {}, "std_err"),
        (tc.fit_with(DATA, tc.lm, "y ~ x"), {}, "last_fit"),
        (tc.last_fit(tc.initial_split(DATA[:20], seed=1), tc.lm, "y ~ x"), {}, "5 held-out rows are too few"),
        (tc.last_fit(tc.initial_split(DATA[:140], group="shop", seed=1), tc.lm, "y ~ x"), {}, "groups are too few"),
        (tc.last_fit(SPLITS["rows"], tc.lm, "y ~ x"), {"n": 20}, "draws are too few"),
        (tc.last_fit(SPLITS["rows"], tc.lm, "y ~ x"), {"level": 95}, "level"),
    ],
)
def test_what_can_have_no_interval_is_refused(results, options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.score_intervals(results, tc.rmse, **options)


def test_a_metric_that_only_looks_like_a_mean_is_scored_in_full():
    final = tc.last_fit(SPLITS["rows"], tc.lm, "y ~ x")
    negated = tc.Metric("negated", lambda truth, pred: -((truth - pred) ** 2).mean().sqrt(), "maximize")
    plain, mirrored = tc.score_intervals(final, tc.rmse, negated, seed=1)["conf_low", "conf_high"].rows()
    assert_close(mirrored, [-plain[1], -plain[0]])
    # On classes of one size, the mean recall equals the accuracy. On draws of them it does not.
    signs = [0, 1, 2] * 10 + [0] * 30 + [1] * 27 + [0] * 3 + [2] * 3 + [1] * 27
    data = {"kind": list("abc" * 10 + "a" * 30 + "b" * 30 + "c" * 30), "sign": signs}
    final = tc.last_fit(tc.manual_split(data, range(30)), tc.knn, "kind ~ sign")
    table = tc.score_intervals(final, tc.recall, tc.accuracy, seed=1)
    recall, accuracy = table["conf_high"] - table["conf_low"]
    assert recall < 0.6 * accuracy


def test_a_few_events_that_were_all_found_give_no_interval_and_no_test():
    ill = [False, True] * 20 + [True] * 3 + [False] * 97
    data = pl.DataFrame({"ill": ill, "sign": np.array(ill, float), "blind": [0.0, 1.0] * 20 + [0.0] * 100})
    results = tc.map_models(
        tc.crossv_manual(data, [(range(40), range(40, 140))]), tc.knn, ["ill ~ sign", "ill ~ blind"]
    )
    assert tc.compare_models(results, tc.recall)["p_value"][1] is None
    with pytest.warns(UserWarning, match="no draw changes it"):
        assert tc.score_intervals(results, tc.recall, seed=1)["conf_low"].null_count() == 2


@pytest.mark.parametrize("verb", [tc.score_intervals, tc.optimism, tc.collect_coverage])
def test_candidates_that_are_not_comparable_get_a_warning(verb):
    results = tc.map_models(tc.bootstrap(DATA, 1, seed=1), tc.lm, ["y ~ x", "log(y) ~ x"])
    with pytest.warns(UserWarning, match="different responses"):
        verb(results)
    with pytest.raises(tc.InputError, match=r"repeated|several resamples"):
        verb(results.with_columns(candidate=pl.lit("one")))
