import polars as pl
import pytest
from helpers import assert_close, cases, quiet, r_data, sample_data

import tidycv as tc
from tidycv import caret


@cases("caret")
def test_train_gives_carets_table(case):
    args = {"scale": True} if case["scale"] else {}
    control = caret.train_control(**case["control"])
    with quiet():
        trained = caret.train(
            case["formula"],
            r_data(case["data"]),
            method=case["method"],
            control=control,
            grid=case["grid"],
            seed=case["seed"],
            **args,
        )
    assert [name for name in trained.results.columns if name != "k"] == list(case["results"])
    for name, want in case["results"].items():
        assert_close(trained.results[name], want, 1e-7)
    assert trained.best_tune.get("k") == case["best"]


def test_the_result_predicts_and_prints():
    data = sample_data()
    trained = caret.train("g ~ x + y", data, method="knn", metric="Kappa", seed=1)
    assert trained.predict(data).dtype == pl.Enum(["a", "b", "c"])
    assert trained.predict(data, "prob").columns == ["a", "b", "c"]
    assert f"Chosen by Kappa: k = {trained.results['k'][trained.results['Kappa'].arg_max()]}" in repr(trained)
    assert tc.collect_metrics(trained.resamples)["n"].unique().to_list() == [25]


def test_no_resampling_just_fits():
    trained = caret.train("ill ~ z", sample_data(), method="glm", control=caret.train_control("none"))
    assert trained.resamples is None
    assert trained.predict(sample_data()).dtype == pl.Boolean


def test_any_fitter_and_metric():
    control = caret.train_control("cv", 4)
    trained = caret.train("log(y) ~ x", sample_data(), method=tc.lm, control=control, metric=tc.mape, seed=1)
    assert_close(trained.results["mape"], tc.collect_metrics(trained.resamples, tc.mape)["mean"])


def test_the_result_goes_wherever_a_model_goes():
    trained = caret.train("I(y^p) ~ x", sample_data(), grid={"p": [2]}, seed=1)
    assert tc.tidy(trained).equals(tc.tidy(tc.lm("I(y^2) ~ x", sample_data())))


def test_copies_in_a_bootstrap_stay_together():
    strap = tc.bootstrap(sample_data(), 1, seed=1)["train"].item()
    trained = caret.train("y ~ x", strap, control=caret.train_control("cv", 4), seed=1)
    assert tc.check_leakage(trained.resamples)["n_leaked"].sum() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: caret.train_control("loo"), "LOOCV"),
        (lambda: caret.train_control("cv", repeats=3), "repeatedcv"),
        (lambda: caret.train("y ~ x", sample_data(), method="rf"), "knn"),
        (lambda: caret.train("y ~ x", sample_data(), metric="Accuracy"), "RMSE"),
        (lambda: caret.train("Ozone ~ Wind", r_data("airquality")), "missing"),
        (lambda: caret.train("y ~ x", sample_data(), method="knn", control=caret.train_control("none")), "one row"),
        (lambda: caret.train("y ~ x", sample_data(), trControl=None), "control="),
        (lambda: caret.create_folds([1, 2, 3], 5), "k=5"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
