import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, sample_data
from scipy import stats

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 5, seed=1)
VERBS = [tc.select_best, tc.compare_models, lambda *args, **more: tc.select_one_se(*args, simplest="formula", **more)]


def fits(formulas, resamples=FOLDS):
    return tc.map_models(resamples, tc.lm, formulas)


GAPPY = tc.crossv_kfold(DATA.with_columns(pl.when(pl.col("x") > 2).then("z")), 5, seed=1)


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize(
    ("results", "reason"),
    [
        (lambda: tc.fit_with(DATA, tc.lm, ["y ~ x", "y ~ z"]), "only validation scores"),
        (lambda: tc.last_fit(tc.initial_split(DATA), fits("y ~ x")["model"][0].candidate), "only validation scores"),
        (lambda: pl.concat([fits("y ~ x"), fits("y ~ z", tc.crossv_kfold(DATA, 5, seed=2))]), "different rows"),
        (lambda: fits(["y ~ x", "y ~ z"])[1:], "lacks some resamples"),
        (lambda: pl.concat([fits("y ~ x")] * 2), "repeated"),
        (lambda: fits(["y ~ x", "log(y) ~ x"]), "different responses.*in place of any recipe step"),
        (lambda: fits(["y ~ x", "y ~ z"], GAPPY), r"lm\(y ~ z\) could not predict.*common_rows"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*rows are not scored")
def test_unlike_things_are_not_ranked(verb, results, reason):
    with pytest.raises(ValueError, match=reason):
        verb(results(), tc.rmse)


@pytest.mark.filterwarnings("ignore:.*rows are not scored")
def test_common_rows_scores_what_all_predicted():
    results = fits(["y ~ x", "y ~ z"], GAPPY)
    with pytest.warns(UserWarning, match="common_rows"):
        tc.collect_metrics(results)
    table, kept = tc.collect_metrics(results, tc.mae, pooled=True, common_rows=True), DATA["x"] > 2
    assert table["mean"][0] == pytest.approx((predicted(results[:5]) - DATA["y"]).filter(kept).abs().mean())
    assert table["n_unscored"].to_list() == [(~kept).sum()] * 2
    assert all(verb(results, tc.rmse, common_rows=True) is not None for verb in VERBS)


@pytest.mark.parametrize("order", [1, -1])
def test_a_tie_goes_to_the_first_given(order):
    formulas = ["y ~ poly(x, 2)", "y ~ x + I(x^2)"][::order]
    assert tc.select_best(fits(formulas), tc.rsquare).formula == formulas[0]
    assert tc.compare_models(fits(formulas), tc.rmse)["p_value"].to_list() == [None, 1]


def test_a_candidate_with_a_failure_is_left_out():
    def fragile(formula, data):
        assert "poly" not in formula or DATA["x"][0] in data["x"]
        return tc.lm(formula, data)

    with pytest.warns(UserWarning, match="1 of 10"):
        results = tc.map_models(FOLDS, fragile, ["y ~ poly(x, 3)", "y ~ x"])
    assert tc.compare_models(results, tc.rmse)["candidate"].to_list() == ["fragile(y ~ x)"]
    with pytest.raises(ValueError, match="no candidate"):
        tc.select_best(results[:5], tc.rmse)


def test_one_standard_error_rule():
    results = tc.map_models(FOLDS, tc.knn, "y ~ x", grid={"k": range(1, 30)})
    table = tc.collect_metrics(results, tc.rsquare).sort("mean", descending=True)
    near = table.filter(pl.col("mean") >= table["mean"][0] - table["std_err"][0])["k"]
    assert 1 < len(near) < 29
    assert tc.select_one_se(results, tc.rsquare, simplest=-pl.col("k")).params == {"k": near.max()}
    assert tc.select_one_se(results, tc.rsquare).params == {"k": near.max()}
    with pytest.raises(ValueError, match="a larger one is simpler"):
        tc.select_one_se(results, tc.rmse, simplest="k")
    with pytest.raises(ValueError, match="did you mean 'k'"):
        tc.select_one_se(results, tc.rmse, simplest="K")
    with pytest.raises(ValueError, match="no standard error"):
        tc.select_one_se(results.filter(id="Fold1"), tc.rmse, simplest="k")


def test_a_name_in_the_formula_has_no_declared_direction():
    results = tc.map_models(FOLDS, tc.knn, "y ~ poly(x, k)", grid={"k": [1, 2]})
    assert tc.select_one_se(results, tc.rmse, simplest="k").params == {"k": 1}
    with pytest.raises(ValueError, match="pass simplest="):
        tc.select_one_se(results, tc.rmse)


def test_a_comparison_ends_with_the_grid():
    table = tc.compare_models(tc.map_models(FOLDS, tc.lm, "y ~ poly(x, d)", grid={"d": [1, 3]}), tc.rmse)
    assert (table.columns[-1], table["d"].to_list()) == ("d", [3, 1])


def test_comparison_is_the_corrected_paired_t_in_any_row_order():
    results = fits({"flat": "y ~ 1", "line": "y ~ x"}, tc.crossv_mc(DATA, 12, 0.25, seed=1))
    flat, line = tc.add_metrics(results, tc.mae)["mae"].to_numpy().reshape(2, 12)
    held_out = len(results["test"][0])
    error = np.sqrt((1 / 12 + held_out / (60 - held_out)) * np.var(flat - line, ddof=1))
    gap, reach = np.mean(flat - line), stats.t.ppf(0.975, 11) * error
    table = tc.compare_models(results[tc.Rng(1).sample(24)], tc.mae)
    assert_close(table.row(0)[1:], [line.mean(), 0, None, None, None])
    assert_close(table.row(1)[1:], [flat.mean(), gap, gap - reach, gap + reach, 2 * stats.t.sf(gap / error, 11)])


@pytest.mark.parametrize("resampler", [tc.validation_set, lambda split: tc.crossv_kfold(split.train, seed=1)])
def test_both_workflows_end_in_one_fit_on_all_but_the_test_rows(resampler):
    split = tc.initial_split(DATA, 0.6, valid=0.2, seed=1)
    best = (
        resampler(split).pipe(tc.map_models, tc.lm, "y ~ poly(x, d)", grid={"d": [1, 3]}).pipe(tc.select_best, tc.rmse)
    )
    final = tc.last_fit(split, best)
    assert final.select("d", "set", "n_train").row(0) == (3, "test", 48)
    assert_close(predicted(final), tc.lm("y ~ poly(x, 3)", pl.concat([split.train, split.valid])).predict(split.test))


def test_a_model_that_was_picked_by_hand_is_tested_in_the_same_way():
    split = tc.initial_split(DATA, 0.6, valid=0.2, seed=1)
    best = tc.select_best(tc.map_models(tc.validation_set(split), tc.knn, "y ~ x", k=3), tc.rmse)
    assert_close(predicted(tc.last_fit(split, tc.knn, "y ~ x", k=3)), predicted(tc.last_fit(split, best)))
    with pytest.raises(tc.SpecError, match="for one model"):
        tc.last_fit(split, tc.lm, ["y ~ x", "y ~ z"])
    with pytest.raises(tc.SpecError, match="its own formula"):
        tc.last_fit(split, best, "y ~ z")


@pytest.mark.parametrize(
    "data",
    [DATA, DATA.with_columns(u=1), DATA["y", "x"].filter(pl.col("x") > 2), tc.initial_split(DATA, seed=2).train],
)
def test_a_test_score_warns_if_the_choice_saw_the_test_rows(data):
    best = tc.select_best(fits("y ~ x", tc.crossv_kfold(data, 3, seed=1)), tc.rmse)
    with pytest.warns(UserWarning, match="optimistic"):
        tc.last_fit(tc.initial_split(DATA, seed=1), best)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(5))
def test_rows_that_are_equal_by_chance_are_not_taken_for_test_rows(seed):
    data, other = (
        pl.DataFrame(drawn, ["x", "y"]) for drawn in np.random.default_rng(seed).integers(8, size=(2, 80, 2))
    )
    split = tc.initial_split(data, seed=seed)
    for rows in (split.train, pl.concat([split.train] * 2), other):
        best = tc.select_best(fits("y ~ x", tc.crossv_kfold(rows, 3, seed=1)), tc.rmse)
        assert tc.last_fit(split, best).height == 1


@pytest.mark.parametrize("seed", [None, tc.Rng(1)])
def test_a_tuned_cell_gives_the_same_model_wherever_and_whenever_it_is_fitted(seed):
    fitter = tc.tuned(
        tc.knn, grid={"k": range(1, 20)}, resampler=lambda d: tc.crossv_kfold(d, 3, seed=seed), metric=tc.rmse
    )
    for cell in tc.map_models(FOLDS, fitter, "y ~ z", n_jobs=2)["model"]:
        assert cell.candidate.fit(cell.train).best.params == cell.best.params


def test_on_pure_noise_only_the_best_of_many_looks_better_than_chance():
    grid, scores = {"column": [f"column_{at}" for at in range(40)]}, []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        data = pl.DataFrame(rng.normal(size=(120, 40))).with_columns(heads=rng.permutation(120) % 2 == 0)
        split = tc.initial_split(data, 0.5, strata="heads", seed=seed)

        def folds(part, seed=seed):
            return tc.crossv_kfold(part, 3, strata="heads", seed=seed)

        results = tc.map_models(folds(split.train), tc.knn, "heads ~ column", grid=grid)
        nested = tc.map_models(
            folds(split.train), tc.tuned(tc.knn, grid=grid, resampler=folds, metric=tc.accuracy), "heads ~ column"
        )
        final = tc.last_fit(split, tc.select_best(results, tc.accuracy))
        scores.append([tc.collect_metrics(frame, tc.accuracy)["mean"].max() for frame in (results, nested, final)])
    flattered, nested, tested = np.mean(scores, axis=0)
    assert flattered > 0.62
    assert (nested, tested) == pytest.approx((0.5, 0.5), abs=0.05)


def test_tuning_inside_a_bootstrap_keeps_copies_together():
    leaks = []

    def inner(data):
        folds = tc.crossv_kfold(data, 3, seed=1)
        leaks.append(tc.check_leakage(folds)["n_leaked"].sum())
        return folds

    fitter = tc.tuned(tc.knn, grid={"k": [1, 4]}, resampler=inner, metric=tc.rmse)
    results = tc.map_models(tc.bootstrap(DATA, 3, seed=1), fitter, "y ~ x", scale=False)
    assert leaks == [0, 0, 0]
    assert results["model"][0].best.params["k"] == results["model"][0].k


@pytest.mark.parametrize(
    ("scheme", "like_the_folds", "advice"),
    [
        (lambda d: tc.crossv_kfold(d, 2, group="id"), lambda d: tc.initial_split(d, group="id"), "group='id'"),
        (lambda d: tc.rolling_origin(d, 30, 5, order_by="x"), lambda d: tc.initial_time_split(d, order_by="x"), "time"),
    ],
)
def test_the_test_rows_must_be_as_new_as_the_held_out_rows(scheme, like_the_folds, advice):
    def final(split):
        return tc.last_fit(split, tc.select_best(fits("y ~ z", scheme(split.train)), tc.rmse))

    data = DATA.with_columns(id=pl.int_range(60) // 5)
    assert final(like_the_folds(data)).height == 1
    with pytest.warns(UserWarning, match=f"optimistic.*{advice}"):
        final(tc.initial_split(data, seed=1))
