import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, quiet, visits
from scipy import stats

import tidycv as tc

DATA = visits()
SIMPLE, SLOPES = "y ~ x + (1 | subject)", "y ~ x + (x | subject)"


def test_a_balanced_design_has_the_answers_of_its_analysis_of_variance():
    means = DATA.group_by("subject").agg(pl.col("y").mean())["y"].to_numpy()
    within = DATA.select((pl.col("y") - pl.col("y").mean().over("subject")).pow(2).sum()).item() / 140
    model = tc.lmer("y ~ 1 + (1 | subject)", DATA)
    assert_close(model.var_corr()["vcov"], [means.var(ddof=1) - within / 8, within], 1e-5)
    assert_close(tc.tidy(model).select("p_value", "df").row(0), [stats.ttest_1samp(means, 0).pvalue, 19], 1e-4)


def test_a_known_group_has_its_effects_and_a_new_one_has_none():
    model = tc.lmer(SLOPES, DATA)
    fixed = model.coef["(Intercept)"] + 2 * model.coef["x"]
    own = model.ranef().filter(level="3")["estimate"].to_numpy() @ [1, 2]
    for subjects in ([3, 99, None], ["3", "new", None], [3.0, 0.5, np.nan]):
        assert_close(model.predict({"x": [2] * 3, "subject": subjects}), [fixed + own, fixed, None])
    assert_close(model.predict({"x": [2]}, random=False), [fixed])
    assert model.predict(DATA[:0]).is_empty()


def test_a_new_combination_of_known_levels_is_a_new_group():
    model = tc.lmer("y ~ 1 + (1 | site / subject)", DATA)
    site = model.ranef().filter(group="site", level="1")["estimate"].item()
    assert model.var_corr()["group"].to_list() == ["subject:site", "site", "Residual"]
    assert_close(model.predict({"site": [1], "subject": [0]}), [model.coef["(Intercept)"] + site])


@pytest.mark.parametrize(
    "group",
    [pl.col("subject") + 10**17, pl.col("subject").cast(pl.Date), pl.col("subject").cast(str), pl.col("subject") / 7],
)
def test_any_column_is_a_grouping_factor(group):
    data = DATA.with_columns(group)
    assert_close(tc.lmer(SIMPLE, data).predict(data), tc.lmer(SIMPLE, DATA).fitted, 1e-6)


def test_an_expression_is_a_grouping_factor():
    model = tc.lmer("y ~ x + (1 | factor(subject))", DATA[8:])
    assert_close(model.predict(DATA), tc.lmer(SIMPLE, DATA[8:]).predict(DATA), 1e-6)


def test_two_bars_make_a_term_of_each_slope():
    table = tc.lmer("y ~ x + (x || subject)", DATA).var_corr()
    assert table["group", "var1"].rows() == [("subject", "(Intercept)"), ("subject.1", "x"), ("Residual", None)]
    assert table.equals(tc.lmer("y ~ x + (1 | subject) + (0 + x | subject)", DATA).var_corr())


def test_units_change_nothing():
    data = DATA.with_columns(x=2000 + pl.col("x") / 100, y=1e9 + 1e3 * pl.col("y"), w=1e8 * pl.col("w"))
    moved, model = tc.lmer(SLOPES, data, weights="w"), tc.lmer(SLOPES, DATA, weights="w")
    assert_close((moved.predict(data) - 1e9) / 1e3, model.fitted, 1e-5)
    assert_close(tc.tidy(moved).select("statistic", "df").row(1), tc.tidy(model).select("statistic", "df").row(1), 1e-4)


def test_rows_with_gaps_or_no_weight_are_left_out_with_their_levels():
    spoiled = DATA.with_columns(
        y=pl.when(pl.col("subject") != 0).then("y"),
        w=pl.col("w") * (pl.col("subject") != 1),
        arm=pl.when(pl.col("subject") < 2).then(pl.lit("a")).otherwise("arm"),
    )
    with quiet():
        model, kept = (tc.lmer("y ~ x + (arm | subject)", rows, weights="w") for rows in (spoiled, DATA[16:]))
    assert_close(model.ranef()["estimate"], kept.ranef()["estimate"], 1e-6)
    assert "8 rows were dropped for a weight of 0" in model.summary()


def test_aliased_columns_offsets_and_no_fixed_terms():
    plain = tc.lmer(SIMPLE, DATA)
    model = tc.lmer("I(y + z) ~ x + I(2 * x) + offset(z) + (1 | subject)", DATA)
    assert_close(tc.tidy(model)["df"], [*tc.tidy(plain)["df"], None], 1e-5)
    assert_close(model.predict(DATA) - DATA["z"], plain.fitted, 1e-6)
    assert tc.tidy(tc.lmer("y ~ 0 + (1 | subject)", DATA)).is_empty()


def test_a_variance_of_zero_is_exact_and_warns_once_for_all_folds():
    flat = DATA.with_columns(pl.col("y") - pl.col("y").mean().over("subject"))
    with pytest.warns(UserWarning, match="singular") as caught:
        results = tc.map_models(tc.crossv_kfold(flat, 3, group="subject", seed=1), tc.lmer, SIMPLE)
    assert len(caught) == 1 and results["model"][0].var_corr()["vcov"][0] == 0
    assert_close(results["model"][0].coef.values(), tc.lm("y ~ x", results["train"][0]).coef.values())


@pytest.mark.parametrize(
    "terms", ["factor(site) + (1 | site)", "(1 | subject) + (1 | subject:site)", "(I(site > 1) | subject)"]
)
def test_variances_that_the_rows_cannot_tell_apart_warn(terms):
    with pytest.warns(UserWarning, match="not identified"):
        tc.lmer(f"y ~ x + {terms}", DATA)


@pytest.mark.parametrize(
    ("formula", "args", "message"),
    [
        ("y ~ x", {}, "no random effect.*use lm"),
        ("y ~ (1 | I(0 * x))", {}, "only one level"),
        ("y ~ (1 | x)", {}, "a level for each row"),
        ("y ~ (poly(x, 7) | subject)", {}, "160 random effects for 160 rows"),
        ("y ~ (1 | 1)", {}, "columns after it"),
        ("y ~ (0 | subject)", {}, "plain terms before"),
        ("I(2 * x) ~ x + (1 | subject)", {}, "fit every row exactly"),
        (SIMPLE, {"reml": "no"}, "reml must be True or False"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, args, message):
    with pytest.raises(tc.InputError, match=message):
        tc.lmer(formula, DATA, **args)


def test_too_many_crossed_levels_are_refused():
    rows = np.arange(24_000)
    with pytest.raises(tc.InputError, match="5,001 effects that are crossed with a, over the limit of 5,000"):
        tc.lmer("y ~ (1 | a) + (1 | b)", {"a": rows // 4, "b": rows % 5001, "y": np.sin(rows)})


@pytest.mark.parametrize(
    "terms", ["(1 | site / subject) + (1 | item)", "(1 | subject) + (1 | subject:arm) + (1 | subject:I(z > 0))"]
)
def test_nested_factors_take_little_memory(terms):
    data = visits(6000)
    tracemalloc.start()
    with quiet():
        model = tc.lmer(f"y ~ x + {terms}", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.converged and peak < 800 * len(data)


def test_tests_of_terms_use_maximum_likelihood():
    small, large = (tc.lmer(formula, DATA, reml=False).glance()["deviance"] for formula in (SIMPLE, f"{SIMPLE} + z"))
    reml = tc.lmer(SIMPLE, DATA), tc.lmer(f"{SIMPLE} + z", DATA)
    for table in (tc.anova(*reml), tc.add1(reml[0], "z"), tc.drop1(reml[1], "z"), tc.anova(reml[1])):
        assert_close(table["df", "statistic"].row(-1), [1, small - large], 1e-6)
    fits = [tc.lm("y ~ x", DATA), reml[0], tc.lmer("y ~ x + (x || subject)", DATA), tc.lmer(SLOPES, DATA)]
    assert tc.anova(*fits)["df"].to_list() == [None, 1, 1, 1]
    with pytest.warns(UserWarning, match="not nested"):
        tc.anova(tc.lmer("y ~ x + (1 | item)", DATA), fits[-1])


def test_stepwise_does_not_depend_on_units_as_the_reml_criterion_does():
    for scale in (1e-6, 1e6):
        model = tc.stepwise(tc.lmer)(f"{SIMPLE} + z", DATA.with_columns(pl.col("x", "z") * scale))
        assert list(model.coef) == ["(Intercept)", "x"] and model.reml


def test_intervals_are_those_of_hendersons_equations():
    model = tc.lmer(SIMPLE, DATA)
    between, within = model.var_corr()["vcov"]
    columns = np.c_[np.ones(160), DATA["x"], np.eye(20)[DATA["subject"]]]
    covariance = np.linalg.inv(columns.T @ columns / within + np.diag([0, 0] + [1 / between] * 20))
    new = np.c_[[1, 1], [2, 2], np.eye(21)[[3, 20], :20]]
    variances = (new @ covariance * new).sum(axis=1)
    table = tc.add_predictions({"x": [2, 2], "subject": [3, 20]}, model, se=True, interval="prediction")
    assert_close(table["pred_se"] ** 2, variances)
    reach = (table["pred_upper"] - table["pred"]).to_numpy() / np.sqrt(variances + within + [0, between])
    assert 1.96 < reach[0] < reach[1] < stats.t.ppf(0.975, 19)


def test_an_interval_for_known_levels_of_two_factors_is_refused():
    with pytest.raises(tc.NotOffered, match="several grouping factors"):
        tc.add_predictions(DATA, tc.lmer(f"{SIMPLE} + (1 | item)", DATA), se=True)


def test_held_out_rows_change_no_fit():
    spoiled = DATA.with_columns(y=pl.when(pl.col("item") == 0).then(1e3).otherwise("y"))
    clean, dirty = (tc.map_models(tc.crossv_manual(rows, "item")[:1], tc.lmer, SLOPES) for rows in (DATA, spoiled))
    assert predicted(clean).equals(predicted(dirty))


def test_a_fit_for_each_group_and_a_pickle():
    fits = tc.fit_with(DATA, tc.lmer, SIMPLE, by="arm")
    alone = tc.lmer(SIMPLE, DATA.filter(arm="v"))
    assert_close(tc.tidy(fits).filter(arm="v")["df"], tc.tidy(alone)["df"], 1e-6)
    assert tc.tidy(pickle.loads(pickle.dumps(tc.lmer(SIMPLE, DATA)))).equals(tc.tidy(tc.lmer(SIMPLE, DATA)))


def test_other_rows_are_not_taken_back():
    with pytest.raises(tc.InputError, match="not the 160 rows"):
        tc.lmer(SIMPLE, DATA).without_rows().with_rows(DATA.with_columns(pl.col("subject").reverse() // 2))
