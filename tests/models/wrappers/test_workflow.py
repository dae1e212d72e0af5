import functools
import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, predicted, quiet, sample_data
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.impute import KNNImputer
from sklearn.preprocessing import TargetEncoder

import tidycv as tc
from tidycv.caret.preprocess import preprocessed
from tidycv.models.wrappers.workflow import Workflow
from tidycv.recipes.numeric import Normalize

DATA = sample_data().select("y", "x", "z", "g")
FOLDS = tc.crossv_kfold(DATA, 3, seed=1)
PLAIN = tc.recipe("y ~ .")
STEP_NAMES = [name for name in vars(tc.Recipe) if name.startswith("step_")]


def with_step(name):
    """A recipe in which the step has something to learn."""
    arguments = {"step_transform": [KNNImputer()], "step_log": ["x"], "step_downsample": ["g"], "step_upsample": ["g"]}
    start = PLAIN.step_impute_mean() if name == "step_pca" else PLAIN
    return getattr(start, name)(*arguments.get(name, ()))


@pytest.mark.parametrize("name", STEP_NAMES)
@settings(max_examples=4)
@given(
    held_out=st.lists(
        st.tuples(
            st.floats(-1e6, 1e6),
            st.none() | st.floats(0.01, 1e6),
            st.none() | st.floats(-1e6, 1e6),
            st.sampled_from([None, "a", "b", "unseen", "other"]),
        ),
        min_size=1,
        max_size=30,
    )
)
def test_held_out_rows_change_no_fit(name, held_out):
    known = DATA.with_columns(pl.when(pl.int_range(60) % 7 > 0).then(pl.col("z")))
    data = pl.concat([known, pl.DataFrame(held_out, known.schema, orient="row")])
    fitter = tc.workflow(with_step(name), tc.lm)
    with quiet():
        results = tc.map_models(tc.crossv_manual(data, [(np.arange(50), np.arange(50, len(data)))]), fitter)
        alone = fitter("y ~ .", known[:50])
    assert results["model"][0].recipe.tidy().equals(alone.recipe.tidy())
    assert results["model"][0].coef == alone.coef
    assert_close(predicted(results)[:10], alone.predict(known[50:]))


@pytest.mark.parametrize("sweep", [True, False])
def test_a_recipe_is_learned_once_for_each_part_and_setting(sweep, monkeypatch):
    learned, learn = [], Normalize.learn
    monkeypatch.setattr(Normalize, "learn", lambda step, columns: learned.append(1) or learn(step, columns))
    fitter = tc.workflow(PLAIN.step_normalize().step_pca(num_comp=tc.tune()), tc.glmnet)
    grid = {"penalty": [0.01, 0.1, 1], "num_comp": [1, 2]}
    tc.map_models(FOLDS, fitter, ["y ~ .", "y ~ PC1 + g"], grid=grid, sweep=sweep, n_jobs=1)
    assert len(learned) == 3 * 2
    assert fitter.simpler == {"penalty": "larger", "num_comp": "smaller"}


def test_the_inner_shortcut_gives_what_refitting_gives(monkeypatch):
    fitter = tc.workflow(PLAIN.step_other(threshold=tc.tune("rare")).step_yeo_johnson("y", "x"), tc.glmnet)
    options = {"grid": {"penalty": [0.01, 1], "rare": [0.1, 0.34]}, "include_train": True}
    refitted = tc.map_models(FOLDS, fitter, sweep=False, **options)
    monkeypatch.setattr(Workflow, "__call__", None)  # so that a real fit would fail
    quick = tc.map_models(FOLDS, fitter, **options)
    for field in ("pred", "truth"):
        assert_close(predicted(quick, field), predicted(refitted, field))


@pytest.mark.parametrize("fitter", [tc.glm, functools.partial(tc.glm, weights="x")])
def test_weights_and_offsets_pass_unchanged_and_are_no_predictors(fitter):
    data = sample_data().select("count", "z", "w", "x")
    args = {"family": "poisson"} | ({"weights": "x"} if fitter is tc.glm else {})
    model = tc.workflow(tc.recipe("count ~ .").step_normalize(), fitter)("count ~ . + offset(log(w))", data, **args)
    plain = tc.glm("count ~ scale(z) + offset(log(w))", data, family="poisson", weights="x")
    assert_close(model.coef.values(), plain.coef.values())
    assert model.predictors == ["z", "w"]
    assert_close(model.predict(data.select("w", "z")), plain.predict(data))


def test_a_recipe_takes_more_columns_than_a_design_can():
    wide = pl.DataFrame(np.random.default_rng(0).normal(size=(8, 10_001))).with_columns(y=pl.int_range(8), w=1.0)
    model = tc.workflow(PLAIN.step_pca(num_comp=2), tc.lm)("y ~ . + offset(w)", wide)
    assert list(model.coef) == ["(Intercept)", "PC1", "PC2"]
    assert "w" not in model.recipe.kinds


def test_forgetting_baked_rows_changes_no_result(monkeypatch):
    fitter = tc.workflow(PLAIN.step_pca(num_comp=tc.tune()), tc.knn)
    options = {"grid": {"k": [1, 3], "num_comp": [1, 2]}, "sweep": False}
    remembered = tc.map_models(FOLDS, fitter, **options)
    monkeypatch.setattr("tidycv.models.wrappers.workflow._KEPT_CELLS", 0)
    assert_close(predicted(tc.map_models(FOLDS, fitter, **options)), predicted(remembered))


def test_a_by_column_is_no_predictor():
    fits = tc.fit_with(DATA, tc.workflow(PLAIN.step_dummy(one_hot=True).step_pca(num_comp=1), tc.lm), by="g")
    assert [(cell.predictors, list(cell.coef)) for cell in fits["model"]] == [(["x", "z"], ["(Intercept)", "PC1"])] * 3


@pytest.mark.parametrize("dtype", [pl.String, pl.Enum(["a", "b", "c", "d"])])
@pytest.mark.parametrize("steps", [PLAIN.step_novel().step_unknown(), PLAIN.step_unknown().step_other()])
@pytest.mark.parametrize(("rows", "commonest"), [("abbbcc", "b"), ("cbaabc", "c")])
def test_a_level_without_training_rows_is_predicted_as_the_most_common(steps, dtype, rows, commonest):
    data = pl.DataFrame({"g": pl.Series(list(rows), dtype=dtype), "y": DATA["y"][:6]})
    model = tc.workflow(steps, tc.lm)("y ~ .", data)
    assert_close(model.predict({"g": [commonest, "d", "boat", None]}), [data.filter(g=commonest)["y"].mean()] * 4)


@pytest.mark.parametrize(
    "steps",
    [
        PLAIN.step_dummy(),
        PLAIN.step_unknown(),
        PLAIN.step_dummy().step_impute_median(),
        PLAIN.step_dummy().step_transform(KNNImputer()).step_pca(num_comp=2),
    ],
)
def test_a_level_that_no_step_takes_is_unseen(steps):
    fitter, new = tc.workflow(steps, tc.lm), DATA[:1].with_columns(g=pl.lit("boat"))
    with pytest.raises(ValueError, match="boat"):
        fitter("y ~ .", DATA).predict(new)
    assert fitter("y ~ .", DATA).predict(new, unseen="null").to_list() == [None]
    with pytest.warns(UserWarning, match="g = boat"):
        results = tc.map_models(tc.crossv_manual(pl.concat([DATA, new]), [(np.arange(59), [59, 60])]), fitter)
    assert predicted(results).is_null().to_list() == [False, True]


class Mean:
    def __init__(self, formula, data):
        self.mean = data["y"].mean()

    def predict(self, data):
        return np.full(len(data), self.mean)


@pytest.mark.parametrize(("fitter", "formula"), [(tc.lm, "y ~ 1"), (Mean, "y ~ .")])
def test_a_changed_outcome_is_scored_on_its_new_scale(fitter, formula):
    results = tc.map_models(FOLDS, tc.workflow(PLAIN.step_log("y", base=10), fitter), formula)
    by_formula = tc.map_models(FOLDS, tc.lm, "log10(y) ~ 1")
    for field in ("pred", "truth"):
        assert_close(predicted(results, field), predicted(by_formula, field))
    assert results["model"][0].response_label == "y after step_log(y, base=10)"
    assert len(results["model"][0].predict(DATA.drop("y"))) == 60


def test_inner_folds_keep_upsampled_copies_together():
    seen = []

    def inner(rows):
        seen.append(tc.crossv_kfold(rows, 3, seed=1))
        return seen[-1]

    data = sample_data().select("ill", "x", "z")[:47]
    search = tc.tuned(tc.knn, grid={"k": [1, 9]}, resampler=inner, metric=tc.accuracy)
    model = tc.workflow(tc.recipe("ill ~ .").step_upsample(seed=1), search)("ill ~ .", data)
    assert model.nobs == 2 * data["ill"].value_counts()["count"].max() > 47
    for train, test in zip(seen[0]["train"], seen[0]["test"], strict=True):
        assert not set(train.to_polars()["x"]) & set(test.to_polars()["x"])
    assert model.best.params["k"] in (1, 9)


def test_tuning_outside_reaches_the_recipe_and_runs_on_workers():
    fitter = tc.workflow(PLAIN.step_normalize().step_pca(num_comp=tc.tune()), tc.lm)
    resampler = functools.partial(tc.crossv_kfold, k=3, seed=1)
    search = tc.tuned(fitter, grid={"num_comp": [1, 2]}, resampler=resampler, metric=tc.rmse)
    assert search.simpler == {}
    here, spread = (tc.map_models(FOLDS, search, n_jobs=jobs) for jobs in (1, 2))
    assert_close(predicted(spread), predicted(here))


def test_workflows_with_different_recipes_can_be_compared_and_finished():
    split = tc.initial_split(DATA, seed=1)
    folds = tc.crossv_kfold(split.train, 3, seed=1)
    recipes = PLAIN.step_pca(num_comp=1), PLAIN.step_pca(num_comp=2), tc.recipe("y ~ z").step_pca(num_comp=1)
    results = pl.concat([tc.map_models(folds, tc.workflow(steps, tc.lm)) for steps in recipes])
    assert tc.compare_models(results, tc.rmse).height == 3
    best = tc.select_best(results, tc.rmse)
    assert_close(predicted(tc.last_fit(split, best)).sort(), best.fit(split.train).predict(split.test).sort())


def test_a_fit_keeps_no_rows():
    fitter = tc.workflow(PLAIN.step_impute_mean().step_other().step_normalize().step_pca(), tc.glmnet)
    small, large = (pickle.dumps(fitter("y ~ .", sample_data(n)[DATA.columns], penalty=0.1)) for n in (60, 6000))
    assert len(large) < len(small) + 20
    assert pickle.loads(small).predict(DATA).null_count() == 0


@pytest.mark.parametrize("fitter", [tc.lm, tc.rlm])
def test_verbs_take_raw_rows(fitter):
    model, plain = tc.workflow(PLAIN.step_normalize(), fitter)("y ~ .", DATA), fitter("y ~ .", DATA)
    assert_close(tc.tidy(model)["statistic"][1:], tc.tidy(plain)["statistic"][1:])
    got, want = (tc.add_predictions(DATA, fit, interval="confidence")["pred_upper"] for fit in (model, plain))
    assert_close(got, want)


def test_the_training_rows_can_be_given_back():
    data = sample_data().select("ill", "x", "z")[:47]
    model = tc.workflow(tc.recipe("ill ~ .").step_downsample().step_normalize(), tc.glm)(
        "ill ~ .", data, family="binomial"
    )
    whole = model.with_rows(data)
    assert whole.statsmodels.nobs == model.nobs < 47
    assert whole.predict(data).equals(model.predict(data))


def test_an_error_counts_rows_as_the_data_does():
    data = DATA.with_columns(x=pl.when(pl.int_range(60) == 41).then(0).otherwise("x"))
    with pytest.raises(ValueError, match="x is infinite in row 41"):
        tc.workflow(PLAIN.step_log("x"), tc.lm)("y ~ .", tc.Resample(data, np.arange(30, 60)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.workflow(tc.lm, PLAIN), "takes a recipe"),
        (lambda: tc.workflow(PLAIN.prep(DATA), tc.lm), r"leave out \.prep"),
        (lambda: tc.workflow(tc.recipe("~ x"), tc.lm), "needs an outcome"),
        (lambda: tc.workflow(PLAIN.step_pca(num_comp=tc.tune("k")), tc.knn), "also an argument of knn"),
        (lambda: tc.workflow(PLAIN, tc.lm)("x ~ .", DATA), "outcome 'y' is not the response"),
        (lambda: tc.workflow(PLAIN.step_log("x"), tc.lm)("y ~ z + offset(x)", DATA), "step_log: column 'x' serves"),
        (
            lambda: tc.map_models(FOLDS, tc.workflow(PLAIN.step_other("g", threshold=tc.tune()), tc.lm)),
            r"other\(g.*grid",
        ),
        (lambda: tc.workflow(PLAIN, tc.lm)("y ~ .", DATA).predict(DATA.drop("z")), "'z' is not a column"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("fitter", [tc.lm, tc.glm])
def test_the_dummy_of_a_level_without_training_rows_costs_no_prediction(fitter, one_hot):
    steps = PLAIN.step_novel().step_unknown().step_dummy(one_hot=one_hot)
    data = pl.concat([DATA, DATA.filter(g="b")])
    new = pl.DataFrame({"g": ["b" if one_hot else "a", "boat", None], "z": 0, "x": 1})
    with quiet():
        model = tc.workflow(steps, fitter)("y ~ .", data)
    with nullcontext() if one_hot else pytest.warns(UserWarning, match="'new', 'unknown' .* reference level, 'a'"):
        assert_close(model.predict(new), [fitter("y ~ .", data).predict(new[:1]).item()] * 3)
    assert model.recipe.tidy().filter(step="dummy")["number"].unique().item() == 3


def test_a_level_that_sampling_drops_after_its_dummy_is_made_is_still_predicted():
    data = pl.DataFrame({"y": [0, 1] * 4 + [0] * 30, "g": ["a"] * 8 + [f"rare{at}" for at in range(30)]})
    steps = PLAIN.step_novel().step_dummy().step_downsample(seed=1)
    with quiet():
        assert not tc.workflow(steps, tc.lm)("y ~ .", data).predict(data).has_nulls()


@pytest.mark.filterwarnings("ignore:.*the reference level")
@pytest.mark.parametrize("steps", [PLAIN.step_novel().step_other(), PLAIN.step_unknown().step_other().step_dummy()])
def test_another_spelling_of_a_known_level_gets_one_warning(steps):
    model = tc.workflow(steps.step_zv(), tc.lm)("y ~ .", DATA)
    with pytest.warns(UserWarning, match="'g' has 'B', 'b ' where training had 'b'") as caught:
        model.predict(pl.DataFrame({"g": ["b", "b ", "B", "boat"], "z": 0, "x": 1}))
    assert sum("where training had" in str(warning.message) for warning in caught) == 1


def test_the_weights_of_an_inner_metric_pass_the_recipe():
    folds = functools.partial(tc.crossv_kfold, k=3, seed=1)
    tuned = tc.tuned(tc.glmnet, grid={"penalty": [0.01, 1]}, resampler=folds, metric=tc.rmse.weighted("w"))
    assert tc.workflow(tc.recipe("y ~ x"), tuned)("y ~ .", sample_data()).coef == tuned("y ~ x", sample_data()).coef


@pytest.mark.parametrize("steps", [tc.recipe("y ~ x"), PLAIN.step_dummy()])
def test_a_column_that_the_recipe_withholds_is_explained(steps):
    with pytest.raises(ValueError, match=r"'g' does not reach.*recipe's formula"):
        tc.workflow(steps, tc.lm)("y ~ x + g", DATA)


@pytest.mark.parametrize("fitter", [tc.lm, tc.workflow(tc.recipe("y ~ x"), tc.lm)])
@pytest.mark.parametrize("texts", [["1.5", "NA"], ["NA"]])
def test_new_rows_that_were_read_with_their_gaps_as_text_are_told_the_fix(fitter, texts):
    with pytest.raises(ValueError, match=r"null_values=\[?'NA'"):
        fitter("y ~ x", DATA).predict({"x": texts})


@pytest.mark.parametrize("finish", [lambda steps: steps.step_nzv(), lambda steps: steps.step_pca(num_comp=3)])
def test_a_new_level_keeps_its_row_of_zeros_where_the_model_can_predict_that(finish):
    steps = finish(PLAIN.step_novel().step_dummy(one_hot=True))
    data, new = pl.concat([DATA, DATA[:1].with_columns(g=pl.lit("rare"))]), DATA[:1].with_columns(g=pl.lit("boat"))
    prepared = steps.prep(data)
    want = tc.lm("y ~ .", prepared.bake(data)).predict(prepared.bake(new))
    with quiet():
        assert_close(tc.workflow(steps, tc.lm)("y ~ .", data).predict(new), want)


@pytest.mark.parametrize("steps", [PLAIN, PLAIN.step_other(), PLAIN.step_dummy()])
@pytest.mark.parametrize("levels", [[1, 100_000], [0.5, 100_000.0], [False, True]])
def test_new_rows_may_hold_the_values_of_a_pandas_category(steps, levels):
    model = tc.workflow(steps, tc.lm)("y ~ .", pd.DataFrame({"c": pd.Categorical(levels * 3), "y": [1, 5] * 3}))
    assert_close(model.predict({"c": levels}), [1, 5])
    assert_close(model.predict(pd.DataFrame({"c": [levels[1], None]}).infer_objects()), [5, None])


def test_numbers_are_not_pooled_as_unseen_where_the_levels_are_spelt_otherwise():
    data = pl.DataFrame({"c": pl.Series(["01", "10"] * 3, dtype=pl.Enum(["01", "10"])), "y": [1, 5] * 3})
    with pytest.raises(ValueError, match="'c' held text"):
        tc.workflow(PLAIN.step_other(), tc.lm)("y ~ .", data).predict({"c": [1]})


@pytest.mark.parametrize("fitter", [tc.lm, Mean])
@pytest.mark.parametrize("placeholder", ["NA", -1])
def test_a_placeholder_for_a_changed_outcome_is_not_read_to_predict(fitter, placeholder):
    model = tc.workflow(PLAIN.step_log("y"), fitter)("y ~ .", DATA)
    assert_close(model.predict(DATA.with_columns(y=pl.lit(placeholder))), model.predict(DATA))
    with pytest.raises(ValueError, match=r"'y' held numbers.*null_values"):
        tc.rmse(model, DATA.with_columns(y=pl.lit("NA")))


@pytest.mark.parametrize(
    "fitter",
    [
        tc.workflow(PLAIN.step_dummy().step_impute_mean(), tc.lm),
        preprocessed(tc.lm, ["medianImpute"]),
        preprocessed(tc.lm, ["medianImpute", "pca"]),
    ],
)
def test_an_imputer_fills_the_dummies_of_a_gap_but_not_of_an_unseen_level(fitter):
    predictions = fitter("y ~ .", DATA).predict({"g": ["a", None, "boat"], "x": None, "z": 0}, unseen="null")
    assert predictions.is_null().to_list() == [False, False, True]


@pytest.mark.parametrize("steps", [PLAIN.step_log("x"), PLAIN.step_log("y"), PLAIN.step_log("x").step_normalize()])
def test_the_log_of_zero_is_told_of_the_offset(steps):
    with pytest.raises(ValueError, match=r"infinite.*step_log.*offset=1"):
        tc.workflow(steps, tc.lm)("y ~ .", {"x": [0, 1, 2, 4], "y": [1, 0, 3, 2]})


def test_the_training_rows_of_a_target_encoder_can_be_given_back():
    model = tc.workflow(PLAIN.step_transform(TargetEncoder(), "g"), tc.lm)("y ~ .", DATA)
    baked = model.recipe.bake(DATA, training=True)
    assert baked["g"].n_unique() > 3
    assert tc.tidy(model, vcov="HC1", data=DATA).equals(tc.tidy(tc.lm("y ~ .", baked), vcov="HC1"))
    for other in (DATA[:0], DATA[:2], DATA[:30]):
        assert model.recipe.bake(other, training=True).equals(model.bake(other))
    with pytest.raises(ValueError, match="not the 60 rows"):
        tc.tidy(model, vcov="HC1", data=DATA.with_columns(pl.col("y").reverse()))
