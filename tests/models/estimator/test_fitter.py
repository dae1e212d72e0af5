import pickle

import numpy as np
import polars as pl
import pytest
import sklearn
from helpers import assert_close, predicted, sample_data
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import BaggingRegressor, ExtraTreesRegressor, HistGradientBoostingRegressor, IsolationForest
from sklearn.feature_selection import SelectKBest, mutual_info_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier, XGBRegressor

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 3, seed=1)
ROW = pl.int_range(60)
GAPPY = DATA.with_columns(pl.when(ROW % 4 > 0).then("x"), pl.when(ROW % 10 != 1).then("z"))
QUIET = {"n_estimators": 5, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}


def test_a_pipeline_takes_grid_values_and_gives_scikit_learns_probabilities():
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    results = tc.map_models(FOLDS, tc.estimator(pipeline), "g ~ x + y", grid={"logisticregression__C": [0.1]})
    pipeline.set_params(logisticregression__C=0.1)
    want = cross_val_predict(
        pipeline, DATA["x", "y"].to_numpy(), DATA["g"], cv=tc.index_pairs(FOLDS), method="predict_proba"
    )
    np.testing.assert_allclose(predicted(results, "prob").struct.unnest().to_numpy(), want)
    assert results["candidate"][0] == "StandardScaler > LogisticRegression(g ~ x + y, logisticregression__C=0.1)"


def test_weights_factors_and_named_columns():
    picker = make_column_transformer(("passthrough", ["x", "gb", "gc"]))
    model = tc.estimator(make_pipeline(picker, LinearRegression()))("y ~ x + z + g", DATA, weights="w")
    assert_close(model.predict(DATA), tc.lm("y ~ x + g", DATA, weights="w").predict(DATA))


def test_an_estimator_is_cloned_and_seeded():
    template = ExtraTreesRegressor(3)
    first, second = (tc.map_models(FOLDS, tc.estimator(template), "y ~ x + z", seed=5) for _ in range(2))
    assert predicted(first).equals(predicted(second))
    assert template.random_state is None and not hasattr(template, "estimators_")


def test_a_classifier_without_probabilities_is_scored_on_classes():
    results = tc.map_models(FOLDS, tc.estimator(LinearSVC()), "ill ~ z")
    assert tc.collect_metrics(results)["metric"].to_list() == ["accuracy"]
    with pytest.raises(TypeError, match="probabilities"):
        tc.collect_metrics(results, tc.log_loss)


def test_a_misspelt_parameter_and_an_unwrapped_estimator_are_errors():
    with pytest.raises(ValueError, match="did you mean 'alpha'"):
        tc.map_models(FOLDS, tc.estimator(Ridge()), "y ~ x", grid={"alhpa": [1]})
    with pytest.raises(TypeError, match=r"tc\.estimator"):
        tc.map_models(FOLDS, Ridge(), "y ~ x")


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3),
        LGBMRegressor(**QUIET),
        XGBRegressor(n_estimators=3, n_jobs=1),
        make_pipeline(SimpleImputer(), Ridge()),
        make_pipeline(StandardScaler(), HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3)),
        GridSearchCV(make_pipeline(SimpleImputer(), Ridge()), {"ridge__alpha": [1, 9]}, cv=2),
        TransformedTargetRegressor(make_pipeline(SimpleImputer(), Ridge())),
    ],
)
def test_an_estimator_that_takes_gaps_gets_them(model):
    folds = tc.crossv_kfold(GAPPY, 2, seed=1)
    want = cross_val_predict(model, GAPPY["x", "z"].to_numpy(), GAPPY["y"].to_numpy(), cv=tc.index_pairs(folds))
    assert_close(predicted(tc.map_models(folds, tc.estimator(model), "y ~ x + z")), want)
    assert tc.estimator(model)("y ~ x + z", DATA).predict(GAPPY).null_count() == 0


class Unchecked(RegressorMixin, BaseEstimator):
    def fit(self, x, y):
        self.slope_ = np.mean(y) / np.asarray(x).sum(axis=1).mean()
        return self

    def predict(self, x):
        total = np.asarray(x).sum(axis=1)
        return np.where(total > 100, np.nan, self.slope_ * total)


@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        make_pipeline(StandardScaler(), Ridge()),
        make_pipeline(Unchecked()),
        GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=2),
        BaggingRegressor(Ridge(), 2, random_state=0),
    ],
)
def test_an_estimator_that_cannot_take_gaps_drops_those_rows(model):
    fit, complete = (tc.estimator(model)("y ~ x + z", data) for data in (GAPPY, GAPPY.drop_nulls()))
    assert fit.nobs == 39 and fit.predict(GAPPY).null_count() == 21
    assert_close(fit.predict(DATA), complete.predict(DATA))


def test_a_pipeline_that_imputes_one_column_loses_only_the_gaps_in_the_other():
    model = make_pipeline(make_column_transformer((SimpleImputer(), ["x"]), remainder="passthrough"), Ridge())
    fit = tc.estimator(model)("y ~ x + z", GAPPY)
    assert fit.nobs == 54
    assert fit.predict(GAPPY).is_null().equals(GAPPY["z"].is_null())


def test_a_missing_level_is_a_gap_but_an_unseen_one_is_not():
    fit = tc.estimator(make_pipeline(SimpleImputer(), LinearRegression()))("y ~ g", DATA)
    assert_close(fit.predict({"g": [None, "new"]}, unseen="null"), [DATA["y"].mean(), None])
    with pytest.raises(ValueError, match="unseen"):
        fit.predict({"g": ["new"]})


def test_nan_for_a_row_that_the_estimator_was_given_is_a_failure():
    data = DATA.with_columns(x=pl.when(ROW == 0).then(999).otherwise("x"))
    with pytest.warns(UserWarning, match="1 of 3 fits failed.*undefined"):
        tc.map_models(tc.crossv_kfold(data, 3, seed=1), tc.estimator(Unchecked()), "y ~ x")


@pytest.mark.parametrize("encode", ["matrix", "native"])
@pytest.mark.parametrize("booster", [XGBClassifier(n_estimators=20, n_jobs=1), LGBMClassifier(**QUIET)])
def test_boosters_take_any_classes_and_r_names(booster, encode):
    data = DATA.with_columns(
        kind=pl.Series(np.array(["low", "mid", "high"])[np.digitize(DATA["x"], [3, 6])]).cast(
            pl.Enum(["mid", "unused", "low", "high"])
        ),
        code=2 * (pl.col("x") > 5) + 3,
    )
    for response in ("kind", "code"):
        fitter = tc.estimator(make_pipeline("passthrough", booster), encode=encode)
        fit = fitter(f"{response} ~ x + cut(w, 3) * poly(z, 2) + I(z < 0)", data)
        assert (fit.predict(data, "class").cast(str) == data[response].cast(str)).mean() > 0.95


def test_a_step_still_picks_an_r_name_ahead_of_a_booster():
    model = make_pipeline(make_column_transformer(("passthrough", ["poly(x, 2)1"])), LGBMRegressor(**QUIET))
    assert tc.estimator(model)("y ~ poly(x, 2)", DATA).estimator[-1].n_features_in_ == 1


def test_lightgbm_takes_its_keyword_parameters():
    results = tc.map_models(FOLDS, tc.estimator(LGBMRegressor(**QUIET)), "y ~ x", grid={"max_bin": [3, 99]})
    assert tc.collect_metrics(results, tc.rmse)["mean"].n_unique() == 2


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), make_pipeline("passthrough", LinearRegression())),
        GridSearchCV(make_pipeline(LinearRegression()), {}, cv=2),
        make_pipeline(TransformedTargetRegressor(make_pipeline(LinearRegression()))),
    ],
)
@pytest.mark.filterwarnings("ignore:The scoring")
def test_weights_reach_a_nested_model(model):
    fit = tc.estimator(model)("y ~ x", DATA, weights="w")
    assert_close(fit.predict(DATA), tc.lm("y ~ x", DATA, weights="w").predict(DATA))


def test_weights_under_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(LinearRegression().set_fit_request(sample_weight=True))
        fit = tc.estimator(model)("y ~ x", DATA, weights="w")
        assert_close(fit.predict(DATA), tc.lm("y ~ x", DATA, weights="w").predict(DATA))


def test_labels_show_only_the_chosen_settings():
    assert repr(tc.estimator(XGBRegressor(n_estimators=2))) == "XGBRegressor(n_estimators=2)"
    assert repr(tc.estimator(LGBMRegressor(max_bin=9), encode="native")) == "LGBMRegressor(max_bin=9) [native]"
    assert repr(tc.estimator(BaggingRegressor(XGBRegressor()))) == "BaggingRegressor(estimator=XGBRegressor)"
    long = [repr(tc.estimator(GridSearchCV(Ridge(), {"alpha": [*range(top)]}))) for top in (99, 100)]
    assert long[0] != long[1] and len(long[0]) == 200


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=3),
        LGBMRegressor(**QUIET, min_data_per_group=1),
        XGBRegressor(n_estimators=5, n_jobs=1, enable_categorical=True),
        make_pipeline(make_column_transformer((OneHotEncoder(), ["g"])), Ridge()),
    ],
)
def test_native_encoding_gives_categoricals_and_passes_an_unseen_level_as_a_gap(model):
    data = GAPPY.with_columns(pl.when(ROW != 5).then("g"))
    fit = tc.estimator(model, encode="native")("y ~ g + log(x) + ill", data)
    x = data.select("g", pl.col("x").log(), pl.col("ill").cast(float)).to_pandas().astype({"g": "category"})
    assert_close(fit.predict(data), sklearn.clone(model).fit(x, data["y"].to_numpy()).predict(x))
    with pytest.warns(UserWarning, match="missing value.*'g = new'"):
        assert fit.predict(data[5].with_columns(g=pl.lit("new"))).item() == fit.predict(data[5]).item()


def test_exposure_is_a_poisson_offset():
    fitter = tc.estimator(PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12))
    data = DATA.with_columns(pl.when(ROW != 7).then("w"))
    idle = pl.concat([data, data[0].with_columns(w=0.0, count=pl.lit(0, pl.Int64))])
    fit = fitter("count ~ z + g", idle, exposure="w", weights="x")
    want = tc.glm("count ~ z + g + offset(log(w))", data, family="poisson", weights="x")
    assert_close(fit.predict(idle), [*want.predict(data), 0], 1e-6)
    assert fit.nobs == 59


@pytest.mark.parametrize(
    ("model", "formula", "args", "message"),
    [
        (Ridge(), "count ~ z", {"exposure": "z"}, "exposure 'z' is negative"),
        (Ridge(), "count ~ z", {"exposure": "g"}, "exposure 'g' is text"),
        (Ridge(), "count ~ z", {"exposure": "years"}, "exposure 'years' is not a column"),
        (Ridge(), "y ~ z", {"exposure": "count"}, "is 0 although"),
        (Ridge(), "count ~ z + offset(log(w))", {}, "exposure="),
        (LogisticRegression(), "ill ~ z", {"exposure": "w"}, "classifier"),
        (
            make_pipeline(KNeighborsRegressor()),
            "y ~ z",
            {"weights": "w"},
            "KNeighborsRegressor takes no sample weights",
        ),
    ],
)
def test_bad_input_names_its_cause(model, formula, args, message):
    with pytest.raises(ValueError, match=message):
        tc.estimator(model)(formula, DATA, **args)


@pytest.mark.parametrize(
    "fitter", [tc.knn, *(tc.estimator(KNeighborsRegressor(), encode=e) for e in ("matrix", "native"))]
)
def test_a_model_holds_no_unused_column_and_no_array_of_the_callers(fitter):
    x, y = DATA["x"].to_numpy().copy(), DATA["y"].to_numpy().copy()
    fit = fitter("y ~ x", pl.DataFrame({"x": x, "y": y, "note": "private remark"}))
    x *= 2
    y *= 2
    saved = pickle.dumps(fit)
    assert b"private remark" not in saved
    assert pickle.loads(saved).predict(DATA).equals(fitter("y ~ x", DATA).predict(DATA))


@pytest.mark.parametrize(
    ("model", "drawn"),
    [
        (LassoCV(cv=KFold(3, shuffle=True), alphas=[0.1, 1]), lambda fit: fit.mse_path_),
        (GridSearchCV(Ridge(), {}, cv=ShuffleSplit(2)), lambda fit: fit.best_score_),
        (GridSearchCV(make_pipeline(Ridge()), {"ridge": [ExtraTreesRegressor(2)]}, cv=2), lambda fit: fit.best_score_),
        (make_pipeline(SelectKBest(mutual_info_regression, k=1), Ridge()), lambda fit: fit[0].scores_),
        (make_pipeline(TargetEncoder(target_type="continuous"), Ridge()), lambda fit: fit[-1].coef_),
    ],
)
def test_a_seed_reaches_splitters_grids_and_score_functions(model, drawn):
    first, again, other = (drawn(tc.estimator(model)("count ~ x + g", DATA, seed=s).estimator) for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("encode", ["matrix", "native"])
@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor(monotonic_cst={"my x": -1}, max_iter=3, min_samples_leaf=3),
        XGBRegressor(monotone_constraints={"my x": -1}, interaction_constraints=[["my x"], ["z"]], n_estimators=3),
        GridSearchCV(XGBRegressor(n_estimators=3), {"monotone_constraints": [{"my x": -1}]}, cv=2),
    ],
)
def test_a_setting_can_name_a_column(model, encode):
    data = DATA.select("z", pl.col("x").alias("my x"), y="x")
    fit = tc.estimator(model, encode=encode)("y ~ .", data)
    assert fit.predict({"z": [0.0] * 3, "my x": [1.0, 5, 9]}).is_sorted(descending=True)


@pytest.mark.parametrize("name", ["my x", "`my x`"])
def test_a_step_picks_a_column_with_or_without_backticks(name):
    model = make_pipeline(make_column_transformer(("passthrough", [name])), LinearRegression())
    fit = tc.estimator(model, encode="native")("y ~ .", {"my x": [1, 2, 3], "y": [2, 4, 6]})
    assert_close(fit.predict({"my x": [4]}), [8])


CODED = pl.DataFrame({"g": [1, 2, 3] * 20, "y": [0.0, 10, 0] * 20})


@pytest.mark.parametrize("formula", ["y ~ factor(g)", "y ~ cut(g, 3)"])
@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        ExtraTreesRegressor(2),
        HistGradientBoostingRegressor(max_iter=2, categorical_features=None),
        make_pipeline(SimpleImputer(), LGBMRegressor(**QUIET)),
        BaggingRegressor(XGBRegressor(n_estimators=2), 2),
    ],
)
def test_a_native_factor_is_not_fitted_as_a_number(model, formula):
    with pytest.raises(ValueError, match="encode='matrix'"):
        tc.estimator(model, encode="native")(formula, CODED)


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor(max_iter=1, max_depth=1, learning_rate=1),
        LGBMRegressor(**QUIET | {"n_estimators": 1}, max_depth=1, learning_rate=1, min_data_per_group=1),
        XGBRegressor(n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0),
        make_pipeline(OneHotEncoder(), LinearRegression()),
        make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression()),
    ],
)
def test_a_native_factor_with_numbers_for_levels_stays_a_factor(model):
    fit = tc.estimator(model, encode="native")("y ~ factor(g)", CODED)
    np.testing.assert_allclose(fit.predict(CODED), CODED["y"], atol=1e-4)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KMeans(2), "does not predict a response"),
        (make_pipeline(StandardScaler(), GaussianMixture()), "does not predict a response"),
        (IsolationForest(), "does not predict a response"),
        (StandardScaler(), "does not predict a response"),
        (make_pipeline(StandardScaler()), "does not predict a response"),
        (XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), "grid={'quantile_alpha'"),
        (XGBRegressor(early_stopping_rounds=5), "grid={'n_estimators'"),
        (make_pipeline(LGBMRegressor(early_stopping_round=5)), "grid={'n_estimators'"),
    ],
)
def test_an_estimator_that_cannot_serve_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        tc.estimator(model)("y ~ x", DATA)


def test_quantiles_in_a_grid_are_fitted_in_turn():
    fitter = tc.estimator(XGBRegressor(objective="reg:quantileerror", n_estimators=3, n_jobs=1))
    low, high = tc.fit_with(DATA, fitter, "y ~ x", grid={"quantile_alpha": [0.1, 0.9]})["model"]
    assert low.predict(DATA).mean() < high.predict(DATA).mean()


def test_a_wrong_setting_is_not_blamed_on_a_native_factor():
    with pytest.raises(ValueError, match="'alpha' parameter") as caught:
        tc.estimator(Ridge(alpha=-1), encode="native")("y ~ factor(g)", CODED)
    assert "factor" not in str(caught.value)
