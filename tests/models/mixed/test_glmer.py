import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, visits

import tidycv as tc

DATA = visits()


def test_counts_of_trials_are_their_single_trials():
    counts = DATA.group_by("subject", "arm").agg(yes=pl.col("ill").sum(), no=(~pl.col("ill")).sum())
    pooled = tc.glmer("cbind(yes, no) ~ arm + (1 | subject)", counts, family="binomial")
    single = tc.glmer("ill ~ arm + (1 | subject)", DATA, family="binomial")
    for column in ("estimate", "std_error"):
        assert_close(tc.tidy(pooled)[column], tc.tidy(single)[column], 1e-4)


def test_held_out_rows_get_a_class_and_a_probability_as_from_glm():
    folds = tc.crossv_kfold(DATA, 2, seed=1)[:1]
    results = tc.map_models(folds, tc.glmer, "ill ~ x + (1 | subject)", family="binomial")
    model = tc.glmer("ill ~ x + (1 | subject)", folds["train"][0], family="binomial")
    assert_close(predicted(results, "prob"), model.predict(folds["test"][0]))
    assert predicted(results).equals(model.predict(folds["test"][0], "class"))


def test_without_a_variance_it_is_the_glm():
    same = pl.concat([DATA[:30].with_columns(subject=number) for number in range(4)])
    with pytest.warns(UserWarning, match="singular"):
        model = tc.glmer("count ~ x + offset(log(w)) + (1 | subject)", same, family="poisson")
    plain = tc.glm("count ~ x + offset(log(w))", same, family="poisson")
    assert_close(tc.tidy(model)["p_value"], tc.tidy(plain)["p_value"], 1e-4)
    assert_close(tc.anova(plain, model)["deviance"], [-2 * plain.glance()["log_lik"]] * 2)


def test_a_level_for_each_row_takes_up_overdispersion():
    rng = np.random.default_rng(1)
    data = {"row": np.arange(2000), "n": rng.poisson(np.exp(8 + rng.normal(size=2000)))}
    assert_close(tc.glmer("n ~ 1 + (1 | row)", data, family="poisson").var_corr()["sdcor"], [1], 0.03)


@pytest.mark.parametrize(
    ("response", "message"),
    [("I(x > 0)", "separation in"), ("I(ill & arm == 'u')", "separation in"), ("I(subject > 9)", "by the groups")],
)
def test_separation_warns(response, message):
    with pytest.warns(UserWarning, match=message):
        model = tc.glmer(f"{response} ~ x + arm + (1 | subject)", DATA, family="binomial")
    assert tc.tidy(model).height == 3


def test_update_keeps_the_link_unless_the_family_changes():
    model = tc.glmer("ill ~ x + (1 | subject)", DATA, family="binomial", link="probit")
    assert tc.update(model, ". ~ . + z").title.endswith("link=probit)")
    assert tc.update(model, "count ~ .", family="poisson").title.endswith("link=log)")


def test_other_families_and_formulas_name_their_fitters():
    with pytest.raises(tc.SpecError, match="use lmer"):
        tc.glmer("y ~ (1 | subject)", DATA, family="gaussian")
    with pytest.raises(tc.SpecError, match="use glm"):
        tc.glmer("ill ~ x", DATA, family="binomial")
    with pytest.raises(tc.SpecError, match="lmer or glmer"):
        tc.glm("ill ~ (1 | subject)", DATA, family="binomial")
