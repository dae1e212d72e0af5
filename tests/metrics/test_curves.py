import numpy as np
import polars as pl
import pytest
from helpers import assert_close, cases, predicted, sample_data
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 3, seed=1)


def results_of(truth, prob, w):
    """Results of one resample that holds out rows with these classes, probabilities and weights."""

    class Given:
        def __init__(self, formula, data):
            pass

        def probabilities(self, data):
            return data.drop("truth", "w")

        def predict(self, data):
            return data["truth"]

    data = pl.DataFrame({"truth": truth, "w": w, **dict(zip("abcd", prob, strict=False))})
    resample = tc.crossv_manual(pl.concat([data, data]), [(range(len(data), 2 * len(data)), range(len(data)))])
    return tc.map_models(resample, Given, "truth ~ b")


@pytest.mark.parametrize("weights", [None, "w"])
def test_confusion_matrix_and_roc_curve_use_the_held_out_rows(weights):
    results = tc.map_models(FOLDS, tc.knn, "ill ~ z", include_train=True)
    held_out, w = results.filter(set="valid"), weights and DATA["w"]
    want = sk.confusion_matrix(DATA["ill"], predicted(held_out), sample_weight=w)
    assert_close(tc.confusion_matrix(results, weights=weights)["n"], want.ravel())
    prob = predicted(held_out, "prob")
    false_alarms, hits, _ = sk.roc_curve(DATA["ill"], prob, drop_intermediate=False, sample_weight=w)
    curve = tc.roc_curve(results, weights=weights)
    assert_close(curve["sensitivity"], hits)
    assert_close(1 - curve["specificity"], false_alarms)


def test_each_of_three_classes_gets_a_curve():
    results = tc.map_models(FOLDS, tc.knn, "g ~ y")
    for curve in (tc.roc_curve, tc.gain_curve, tc.calibration_curve):
        assert curve(results)["event"].unique(maintain_order=True).to_list() == ["a", "b", "c"]
        assert curve(results, event="b").equals(curve(results).filter(event="b"))


def test_confusion_matrix_of_a_model():
    model = tc.knn("g ~ y", DATA)
    table = tc.confusion_matrix(model, DATA)
    assert table.row(1)[:2] == ("a", "b")
    assert table["n"].to_list() == sk.confusion_matrix(DATA["g"], model.predict(DATA)).ravel().tolist()
    with pytest.raises(ValueError, match=r"confusion_matrix\(model, data\)"):
        tc.confusion_matrix(model)


@cases("judged")
def test_gain_curve_matches_yardstick(case):
    curve = tc.gain_curve(results_of(case["truth"], case["prob"], case["weight"] or 1), "b", weights="w")
    assert_close(curve["percent_tested"], case["tested"])
    assert_close(curve["percent_found"], case["found"])


def test_calibration_matches_scikit_learn():
    results = tc.map_models(FOLDS, tc.glm, "ill ~ z", family="binomial")
    truth, pred = calibration_curve(DATA["ill"], predicted(results, "prob"), n_bins=5, strategy="quantile")
    table = tc.calibration_curve(results, 5)
    assert table.columns == ["candidate", "bin", "n", "pred", "truth", "conf_low", "conf_high"]
    assert table["n"].to_list() == [12] * 5
    assert_close([*table["truth"], *table["pred"]], [*truth, *pred])


def test_ties_share_a_bin_and_a_weight_repeats_a_row():
    truth, p, w = np.array(list("abbabb")), np.array([0.1, 0.1, 0.1, 0.4, 0.6, 0.9]), np.array([1, 0, 2, 5, 1, 3])
    assert tc.calibration_curve(results_of(truth, [1 - p, p], 1), 6)["n"].to_list() == [3, 1, 1, 1]
    weighted = tc.calibration_curve(results_of(truth, [1 - p, p], w), 3, "w")
    repeated = tc.calibration_curve(results_of(truth.repeat(w), [1 - p.repeat(w), p.repeat(w)], 1), 3)
    assert_close(weighted[:, 1:5].to_numpy().ravel(), repeated[:, 1:5].to_numpy().ravel())


def test_a_bins_interval_is_the_t_interval_of_its_rows_however_often_they_are_predicted():
    numbers = tc.calibration_curve(tc.map_models(FOLDS, tc.lm, "y ~ x"), 1)
    repeated = tc.calibration_curve(tc.map_models(tc.crossv_kfold(DATA, repeats=4, seed=1), tc.lm, "y ~ x"), 1)
    for table in (numbers, repeated):
        assert_close(table["conf_low", "conf_high"].row(0), stats.ttest_1samp(DATA["y"], 0).confidence_interval())


def test_a_bins_interval_counts_groups_and_is_wilsons_for_classes():
    data = sample_data(600).with_columns(shop=pl.int_range(600) // 20)
    grouped = tc.calibration_curve(tc.map_models(tc.crossv_kfold(data, group="shop", seed=1), tc.lm, "y ~ x"), 1)
    means = data.group_by("shop").agg(pl.col("y").mean())["y"]
    assert_close(grouped["conf_low", "conf_high"].row(0), stats.ttest_1samp(means, 0).confidence_interval())
    classes = tc.calibration_curve(tc.glm("ill ~ z", data, family="binomial"), data, bins=1)
    wilson = stats.binomtest(data["ill"].sum(), 600).proportion_ci(method="wilson")
    assert_close(classes["conf_low", "conf_high"].row(0), wilson, 1e-3)


def test_numbers_have_a_calibration_but_no_roc_curve():
    results = tc.map_models(FOLDS, tc.lm, "y ~ x")
    lowest = np.argsort(predicted(results).to_numpy())[:15]
    assert tc.calibration_curve(results, 4)["truth"][0] == pytest.approx(DATA["y"][lowest].mean())
    with pytest.raises(TypeError, match="needs a classifier"):
        tc.roc_curve(results)


@pytest.mark.parametrize(
    "verb",
    [
        tc.confusion_matrix,
        tc.roc_curve,
        tc.gain_curve,
        tc.calibration_curve,
        lambda results: tc.permutation_importance(results, tc.roc_auc, seed=1),
    ],
)
def test_validation_and_test_rows_are_not_pooled(verb):
    split = tc.initial_split(DATA, seed=1)
    results = tc.map_models(tc.crossv_kfold(split.train, 2, seed=1), tc.glm, "ill ~ z", family="binomial")
    final = tc.last_fit(split, tc.select_best(results, tc.roc_auc))
    both = pl.concat([results, final])
    with pytest.raises(ValueError, match=r"filter\(set='test'\)"):
        verb(both)
    assert verb(both.filter(set="test")).equals(verb(final))


@pytest.mark.parametrize(("curve", "second"), [(tc.roc_curve, 1), (tc.gain_curve, 1), (tc.calibration_curve, 4)])
def test_a_model_on_data_has_the_curve_of_its_results(curve, second):
    results = tc.fit_with(DATA, tc.glm, "ill ~ y", family="binomial")
    model, expected = results["model"][0], curve(results, second, weights="w").drop("candidate")
    assert_frame_equal(curve(model, DATA, second, weights="w"), expected)
    assert_frame_equal(curve(model, data=DATA), curve(results).drop("candidate"))
    with pytest.raises(tc.SpecError, match=r"\(model, data\)"):
        curve(model)
    with pytest.raises(tc.KindError, match="gives only classes"):
        curve(Always(), DATA)


class Always:
    formula = "g ~ 1"

    def predict(self, data):
        return ["a"] * len(data)
