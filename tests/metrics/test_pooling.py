import numpy as np
import polars as pl
import pytest
from helpers import assert_close, cases, predicted, r_data, sample_data
from sklearn import metrics as sk

import tidycv as tc

DATA = sample_data()
LEFT_OUT = tc.crossv_loo(DATA)


def test_a_pooled_mean_and_its_root_have_an_error_and_other_metrics_have_none():
    results = tc.map_models(LEFT_OUT, tc.lm, "y ~ x")
    errors, w = (predicted(results) - DATA["y"]).to_numpy(), DATA["w"].to_numpy()
    of_mse = np.std(errors**2, ddof=1) / 60**0.5
    pulls = w * (errors**2 - np.average(errors**2, weights=w)) / w.mean()
    own = tc.Metric("own", lambda truth, pred: ((truth - pred) ** 2).mean())
    worst = tc.Metric("worst", lambda truth, pred: (truth - pred).abs().max())
    table = tc.collect_metrics(results, tc.mse, own, tc.rmse, tc.mse.weighted("w"), worst, tc.rsquare)
    want = [of_mse, of_mse, of_mse / 2 / np.mean(errors**2) ** 0.5, pulls.std(ddof=1) / 60**0.5, None, None]
    assert_close(table["std_err"], want)


def test_a_one_step_backtest_is_pooled_and_compared():
    results = tc.map_models(tc.rolling_origin(DATA, 20), tc.lm, ["y ~ poly(x, 3)", "y ~ 1"])
    pooled, apart = (tc.compare_models(results, tc.mae, pooled=choice)["p_value"][1] for choice in (None, False))
    assert pooled == pytest.approx(apart) and pooled < 0.05
    assert tc.select_best(results, tc.rsquare_cor).formula == "y ~ poly(x, 3)"


@cases("cv_glmnet")
def test_pooled_folds_of_unequal_size_give_cv_glmnets_choice(case):
    folds = tc.crossv_manual(r_data("mtcars"), case["fold"])
    results = tc.map_models(folds, tc.glmnet, case["formula"], grid={"penalty": case["penalty"]})
    table = tc.collect_metrics(results, tc.mse, pooled=True)
    assert_close(table["mean"], case["mean"], 1e-4)
    assert_close(table["std_err"], case["std_err"], 1e-4)
    assert tc.select_one_se(results, tc.mse, pooled=True).params["penalty"] == pytest.approx(case["one_se"])


def test_leave_one_out_ranks_nothing_by_correlation():
    results = tc.map_models(LEFT_OUT, tc.lm, ["y ~ 1", "y ~ x"])
    with pytest.raises(ValueError, match=r"rsquare_cor would mislead.*crossv_kfold"):
        tc.select_best(results, tc.rsquare_cor)
    with pytest.warns(UserWarning, match="would mislead"):
        tc.collect_metrics(results, tc.rsquare_cor)
    assert tc.collect_metrics(results, tc.rsquare_cor, pooled=True)["mean"][0] == pytest.approx(1)


def test_leave_one_out_is_scored_by_rank_only_on_request():
    results = tc.map_models(LEFT_OUT, tc.glm, "ill ~ z", family="binomial")
    with pytest.warns(UserWarning, match="crossv_kfold"):
        table = tc.collect_metrics(results, tc.roc_auc, tc.log_loss)
    assert table["mean"].is_null().to_list() == [True, False]
    with pytest.warns(UserWarning, match="crossv_kfold"):
        tc.roc_curve(results)
    want = sk.roc_auc_score(DATA["ill"], predicted(results, "prob"))
    assert tc.collect_metrics(results, tc.roc_auc, pooled=True)["mean"].item() == pytest.approx(want)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Boolean, pl.String])
def test_an_expression_of_probabilities_refuses_classes(dtype):
    table = pl.DataFrame({"truth": [0, 1, 1], "pred": [0, 1, 0]}).cast(dtype)
    with pytest.raises(TypeError, match="the column prob"):
        table.select(tc.roc_auc.expr("truth", "pred"))


def test_an_expression_scores_the_labels_of_numeric_codes():
    table = pl.DataFrame({"grade": [1, 2, 3, 3], "pred": pl.Series(list("1223"), dtype=pl.Enum(list("123")))})
    assert table.select(tc.accuracy.expr("grade", "pred")).item() == 0.75


@pytest.mark.filterwarnings("ignore:.*lacks some resamples")
def test_each_candidate_is_pooled_or_not_whatever_stands_beside_it():
    schemes = [tc.rolling_origin(DATA, 30), tc.crossv_kfold(DATA, seed=1), LEFT_OUT]
    each = [tc.map_models(scheme, tc.lm, f"y ~ {name}") for scheme, name in zip(schemes, "xzw", strict=True)]
    together, apart = tc.collect_metrics(pl.concat(each)), pl.concat(map(tc.collect_metrics, each))
    assert_close([*together["mean"], *together["std_err"]], [*apart["mean"], *apart["std_err"]])
