import pickle

import polars as pl
import pytest
from helpers import assert_close, cases, quiet, r_data, sample_data
from sklearn.ensemble import RandomForestRegressor

import tidycv as tc
from tidycv import caret
from tidycv.fitting.candidate import Candidate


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


@cases("caret_methods")
def test_other_methods_give_the_plain_row_of_carets_table(case):
    options = {"method": case["method"], "control": caret.train_control("cv", 4), "seed": case["seed"]}
    trained = caret.train(case["formula"], r_data(case["data"]), **options)
    assert trained.results.columns == list(case["results"])
    assert_close(trained.results.row(0), case["results"].values(), 1e-3 if case["method"] == "gam" else 1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "smoothed"),
    [
        ("ill ~ log(x) + g + pmin(count, 5) + z:w", {}, ["s(log(x))"]),
        ("y ~ s(x, k = 4) + z", {}, ["s(x)"]),
        ("y ~ x + z", {"preprocess": "center"}, ["s(x)", "s(z)"]),
    ],
)
def test_gam_smooths_numbers_of_many_values(formula, options, smoothed, tmp_path):
    control = caret.train_control("cv", 2)
    trained = caret.train(formula, sample_data(200), method="gam", control=control, seed=1, **options)
    tc.save(trained.resamples, tmp_path / "results")
    assert trained.smooths()["term"].to_list() == smoothed
    assert tc.load(tmp_path / "results")["model"][0].smooths()["term"].to_list() == smoothed


@pytest.mark.parametrize("assess", [1, 5])
def test_a_resamples_frame_serves_as_control(assess, tmp_path):
    data = sample_data().to_pandas()
    windows = tc.rolling_origin(data, initial=40, assess=assess)
    trained = caret.train("y ~ x", data, control=windows)
    assert_close(trained.results["RMSE"], tc.collect_metrics(tc.map_models(windows, tc.lm, "y ~ x"), tc.rmse)["mean"])
    tc.save(trained, tmp_path / "trained")
    assert f"Resampling: {windows.height} given resamples" in repr(tc.load(tmp_path / "trained"))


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
        (lambda: caret.train("y ~ x", sample_data(), method="rf"), "knn.*any fitter"),
        (lambda: caret.train("y ~ x", sample_data(), control=tc.crossv_loo(sample_data(9))), "other data"),
        (lambda: caret.train("y ~ x", sample_data(), control="cv"), "resamples frame"),
        (lambda: caret.train("y ~ x", sample_data(), metric="Accuracy"), "RMSE"),
        (lambda: caret.train("Ozone ~ Wind", r_data("airquality")), "missing"),
        (
            lambda: caret.train(
                "y ~ x", sample_data(), grid={"weights": ["w", "x"]}, control=caret.train_control("none")
            ),
            "one row",
        ),
        (lambda: caret.train("y ~ x", sample_data(), preprocess="BoxCox"), "medianImpute"),
        (lambda: caret.train("y ~ x", sample_data(), metric="ROC"), "two classes"),
        (lambda: caret.train("y ~ x", sample_data(), method="knn", grid={"k": [1]}, tune_length=2), "tune_length"),
        (lambda: caret.train("y ~ x", sample_data(), method="glmnet", alpha=1, mixture=0), "two names"),
        (lambda: caret.train("y ~ x", sample_data(), trControl=None), "control="),
        (lambda: caret.create_folds([1, 2, 3], 5), "k=5"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@cases("caret_tuned")
def test_preprocessing_and_default_grids_are_carets(case):
    data, tolerance = r_data(case["data"]), 1e-4 if case["method"] == "glmnet" else 1e-7
    options = {name: case[name] for name in ("method", "preprocess", "metric", "seed")}
    with quiet():
        control = caret.train_control("cv", 4)
        trained = caret.train(case["formula"], data, control=control, tune_length=case["length"], **options)
    assert trained.results.columns == list(case["results"])
    for name, want in case["results"].items():
        assert_close(trained.results[name], want, tolerance)
    assert trained.best_tune == pytest.approx(dict(case["best"]))
    if case["preprocess"]:
        names = trained.final_model.bake(data.drop(case["formula"].split()[0])).columns
        assert names == case["columns"]
    if case["first"]:
        assert_close(trained.predict(data[:6]), case["first"], tolerance)


@pytest.mark.parametrize("options", [{}, {"method": "knn"}, {"method": "glmnet", "preprocess": ["center", "pca"]}])
def test_the_result_pickles_without_unused_columns(options):
    data = sample_data().with_columns(note=pl.lit("private remark"))
    trained = caret.train("y ~ x + z", data, control=caret.train_control("cv", 3), seed=1, **options)
    saved = pickle.dumps(trained)
    assert b"private remark" not in saved
    assert pickle.loads(saved).predict(data).equals(trained.predict(data))
    assert repr(pickle.loads(saved)) == repr(trained)


def test_preprocessing_leaves_weights_and_offsets_alone():
    data, control = sample_data().select("count", "x", "g", "w"), caret.train_control("cv", 3)
    options = {"method": "glm", "family": "poisson", "weights": "w", "control": control, "seed": 1}
    scaled = caret.train("count ~ . + offset(log(w))", data, preprocess=["center", "scale"], **options)
    plain = caret.train("count ~ x + g + offset(log(w))", data, **options)
    assert_close(scaled.results.row(0), plain.results.row(0), 1e-6)


def test_glmnet_takes_either_name_for_its_arguments():
    options = {"method": "glmnet", "control": caret.train_control("cv", 3), "seed": 1}
    theirs = caret.train("y ~ x + z", sample_data(), grid={"lambda": [0.1, 1]}, alpha=0.5, **options)
    ours = caret.train("y ~ x + z", sample_data(), grid={"penalty": [0.1, 1]}, mixture=0.5, **options)
    assert theirs.results.rows() == ours.results.rows()
    assert caret.train("y ~ x + z", sample_data(), alpha=1, **options).results.columns[:2] == ["lambda", "RMSE"]


@pytest.mark.parametrize("preprocess", [None, ["center", "scale"]])
@pytest.mark.parametrize("names", [("alpha", "lambda"), ("mixture", "penalty")])
def test_one_path_serves_all_the_penalties_of_glmnet(monkeypatch, names, preprocess):
    calls, fit = [], Candidate.fit
    monkeypatch.setattr(Candidate, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    grid = dict(zip(names, [[0.2, 1], [0, 0.1, 1]], strict=True))
    options = {"method": "glmnet", "control": caret.train_control("cv", 3), "grid": grid, "preprocess": preprocess}
    quick = caret.train("y ~ x + z + g", sample_data(), seed=1, **options)
    assert len(calls) == 1  # the final model
    refitted = caret.train("y ~ x + z + g", sample_data(), seed=1, sweep=False, **options)
    assert_close(quick.results.to_numpy(), refitted.results.to_numpy())


def test_glmnet_without_a_penalty_in_its_grid_asks_for_one():
    with pytest.raises(TypeError, match="penalty"):
        caret.train("y ~ x + z", sample_data(), method="glmnet", grid={"alpha": [0.5]})


def test_empty_rows_change_nothing():
    data, control = sample_data(), caret.train_control("cv", 3)
    padded = pl.concat([data[:9], data.clear(2), data[9:]])
    tables = [caret.train("y ~ x", rows, control=control, seed=1).results.row(0) for rows in (data, padded)]
    assert_close(*tables)


@pytest.mark.parametrize("resampling", ["cv", "none"])
def test_the_seed_fixes_what_the_fits_draw(resampling):
    data, forest = tc.datasets.cubic(40), tc.estimator(RandomForestRegressor(2))
    options = {"method": forest, "control": tc.caret.train_control(resampling, 2), "preprocess": "center"}
    first, again, other = (tc.caret.train("y ~ x", data, seed=seed, **options) for seed in (1, 1, 2))
    assert first.results.equals(again.results) and first.predict(data).equals(again.predict(data))
    assert not first.predict(data).equals(other.predict(data))
