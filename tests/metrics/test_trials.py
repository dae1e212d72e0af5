"""Counts of successes score as their single trials do."""

import polars as pl
import pytest
from helpers import assert_close, r_data

import tidycv as tc

COUNTS = r_data("esoph").with_columns(n=pl.col("ncases") + pl.col("ncontrols")).with_row_index("cell")
PEOPLE = (
    COUNTS.with_columns(at=pl.int_ranges("n"))
    .explode("at", empty_as_null=False)
    .with_columns(ill=pl.col("at") < pl.col("ncases"))
)
METRICS = [tc.log_loss, tc.brier, tc.roc_auc, tc.accuracy, tc.f1, tc.calibration_slope]
WAYS = [("cbind(ncases, ncontrols)", {}), ("I(ncases / n)", {"weights": "n"})]


def scores(data, response, **args):
    results = tc.map_models(
        tc.crossv_loo(data, group="tobgp"), tc.glm, f"{response} ~ alcgp", family="binomial", **args
    )
    return tc.collect_metrics(results, *METRICS)["mean"]


@pytest.mark.parametrize(("response", "args"), WAYS)
def test_in_results(response, args):
    assert_close(scores(COUNTS, response, **args), scores(PEOPLE, "ill"), 1e-5)


@pytest.mark.parametrize(("response", "args"), WAYS)
def test_in_a_direct_call(response, args):
    model = tc.glm(f"{response} ~ agegp + alcgp", COUNTS, family="binomial", **args)
    single = tc.glm("ill ~ agegp + alcgp", PEOPLE, family="binomial")
    assert_close([metric(model, COUNTS) for metric in METRICS], [metric(single, PEOPLE) for metric in METRICS], 1e-5)


def test_a_metric_without_weights_cannot_count_trials():
    model = tc.glm("cbind(ncases, ncontrols) ~ agegp", COUNTS, family="binomial")
    with pytest.raises(tc.KindError, match="third argument"):
        tc.Metric("mine", lambda truth, prob: (truth - prob).mean(), needs="prob")(model, COUNTS)


def test_an_importance_counts_the_trials():
    model = tc.glm("cbind(ncases, ncontrols) ~ alcgp", COUNTS, family="binomial")
    shuffled = COUNTS.with_columns(COUNTS["alcgp"].gather(tc.Rng(1).sample(COUNTS.height)))
    table = tc.permutation_importance(model, tc.log_loss, data=COUNTS, repeats=1, seed=1)
    assert_close(table["importance"], [tc.log_loss(model, shuffled) - tc.log_loss(model, COUNTS)])


def test_only_a_binomial_model_has_trials():
    data = COUNTS.with_columns(share=pl.col("ncases") / pl.col("n"), one=1)
    plain, weighted = tc.lm("share ~ agegp", data[::2]), tc.lm("share ~ agegp", data[::2], weights="one")
    assert tc.calibration_intercept(weighted, data) == pytest.approx(tc.calibration_intercept(plain, data))


def test_weights_that_are_the_trials_count_once():
    model = tc.glm("I(ncases / n) ~ alcgp", COUNTS, family="binomial", weights="n")
    assert tc.log_loss.weighted("n")(model, COUNTS) == pytest.approx(tc.log_loss(model, COUNTS))


def test_counts_are_never_scored_as_plain_numbers_instead():
    folds = tc.crossv_kfold(COUNTS, seed=1)
    counts = tc.map_models(folds, tc.glm, "cbind(ncases, ncontrols) ~ alcgp", family="binomial")
    with pytest.raises(tc.InputError, match="keep the `model` column"):
        tc.collect_metrics(counts.drop("model"), tc.calibration_slope)
    with pytest.raises(tc.InputError, match="score those apart"):
        tc.add_metrics(pl.concat([counts, tc.map_models(folds, tc.lm, "I(ncases / n) ~ alcgp")]), tc.calibration_slope)
