"""The shortcuts of glmnet, regsubsets and stepwise give what refitting gives, and do run."""

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, quiet, sample_data

import tidycv as tc
from tidycv.fitting import refit

PENALTIES = {"penalty": [0.02, 1, 0.3, 0.25, 0.2, 0.002]}
SIZES = {"size": [3, 1, 2]}
SCHEMES = {
    "kfold": lambda data: tc.crossv_kfold(data, 3, seed=1),
    "bootstrap": lambda data: tc.bootstrap(data, 3, seed=1),
}


@pytest.fixture
def left_over(monkeypatch):
    """Counts the cells that a sweep leaves to `predict_many`, and those that this leaves to real fits."""
    counts, shortcut = {"by sweep": 0, "by predict_many": 0}, refit.shortcut_answers

    def counting(fitter, settings, train, new):
        answers = shortcut(fitter, settings, train, new)
        counts["by sweep"] += len(settings)
        counts["by predict_many"] += sum(answer is None for answer in answers)
        return answers

    monkeypatch.setattr(refit, "shortcut_answers", counting)
    return counts


def predictions(results):
    table = tc.collect_predictions(results)
    return table["prob" if "prob" in table else "pred"]


def assert_as_refitted(resamples, fitter, formula, **args):
    with quiet():
        quick, slow = (tc.map_models(resamples, fitter, formula, sweep=sweep, **args) for sweep in (True, False))
        assert quick["error"].to_list() == slow["error"].to_list()
        assert_close(predictions(quick), predictions(slow), 1e-6)


def with_gaps(data):
    row = pl.int_range(pl.len())
    return data.with_columns(pl.when(row != 3).then("y"), pl.when(row != 5).then("z"), w=pl.col("w") * (row != 8))


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("formula", "args"),
    [
        ("y ~ x * g + z", {}),
        ("y ~ x + z + g + offset(w)", {"mixture": 0.3, "weights": "w", "penalty_factor": {"x": 0}}),
        ("y ~ x + z + g - 1", {"mixture": 0.5}),
        ("y ~ x + z + I(2 * z) + I(0 * x)", {"standardize": False}),
        ("ill ~ x + z + g", {"family": "binomial", "weights": "w"}),
        ("count ~ x + z + g + offset(log(x))", {"family": "poisson", "mixture": 0}),
        ("y ~ x + z + g", {"family": "Gamma", "penalty_factor": [0, 1, np.inf, 2]}),
    ],
)
def test_glmnet_is_swept(scheme, formula, args, left_over):
    assert_as_refitted(SCHEMES[scheme](with_gaps(sample_data())), tc.glmnet, formula, grid=PENALTIES, **args)
    assert left_over["by sweep"] == 0


@pytest.mark.parametrize("mixture", [1, 0.5])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("scheme", [tc.crossv_kfold, tc.bootstrap])
def test_many_folds_that_advance_together_give_what_refits_give(scheme, family, mixture, left_over):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 8)) + rng.normal(size=(150, 1))
    x[:, 7] = x[:, 0]
    x[3, 1] = 200  # an outlier, which has no weight in some folds
    data = pl.DataFrame(x).with_columns(y=1.0 * (x[:, :3].sum(axis=1) > rng.logistic(size=150)), w=rng.random(150))
    args = {"family": family, "mixture": mixture, "weights": "w"}
    assert_as_refitted(scheme(data, 6, seed=1), tc.glmnet, "y ~ . - w", grid=PENALTIES, **args)
    assert left_over["by sweep"] == 0


@pytest.mark.parametrize(("fitter", "args"), [(tc.glmnet, {"penalty": 0.1}), (tc.regsubsets, {"size": 2})])
@pytest.mark.parametrize("odd", [pl.col("z") + np.inf, pl.col("g") + " once"])
def test_a_doubtful_row_costs_only_the_fold_that_predicts_it(fitter, args, odd, left_over):
    is_odd, name = pl.int_range(pl.len()) == 7, odd.meta.output_name()
    data = sample_data().with_columns(pl.col("g").cast(str))
    data = data.with_columns(pl.when(is_odd).then(odd).otherwise(name), pl.when(~is_odd).then("y"))
    assert_as_refitted(SCHEMES["kfold"](data), fitter, "y ~ x + z + g", **args)
    assert left_over["by sweep"] == 1


@pytest.mark.parametrize(("fitter", "args"), [(tc.glmnet, {"penalty": 0.1}), (tc.regsubsets, {"size": 2})])
@pytest.mark.parametrize("right", ["x + z + once", "0 + once + x + z", "x + z + I(x > 99)"])
def test_a_boolean_that_is_constant_in_a_fold_is_fitted_as_a_refit_would(fitter, args, right):
    data = sample_data().with_columns(once=pl.int_range(pl.len()) == 7)
    assert_as_refitted(SCHEMES["kfold"](data), fitter, f"y ~ {right}", **args)


@pytest.mark.parametrize(("mixture", "family"), [(1, "gaussian"), (0, "gaussian"), (0.5, "binomial"), (0, "binomial")])
def test_glmnet_is_swept_with_more_columns_than_rows(mixture, family, left_over):
    x = np.random.default_rng(0).normal(size=(30, 200))
    folds = SCHEMES["kfold"](pl.DataFrame(x).with_columns(y=1.0 * (x[:, :5].sum(axis=1) > 0)))
    assert_as_refitted(folds, tc.glmnet, "y ~ .", grid={"penalty": [0.2, 0.1, 0.003]}, mixture=mixture, family=family)
    assert left_over["by sweep"] == 0


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_lasso_with_many_solutions_predicts_as_its_refit(seed, standardize):
    rng = np.random.default_rng(seed)
    data = pl.DataFrame(rng.random((18, 40)) < 0.2).cast(pl.Float64).with_columns(y=rng.normal(size=18))
    grid = {"penalty": [0.2, 0.1, 0.05, 0.01, 0.001, 0]}
    assert_as_refitted(SCHEMES["kfold"](data), tc.glmnet, "y ~ .", grid=grid, standardize=standardize)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("method", ["exhaustive", "forward", "backward"])
@pytest.mark.parametrize("formula", ["y ~ x * g + z + count", "y ~ x + z + g + offset(w) - 1"])
def test_regsubsets_is_swept(scheme, method, formula, left_over):
    resamples = SCHEMES[scheme](with_gaps(sample_data()))
    assert_as_refitted(resamples, tc.regsubsets, formula, grid=SIZES, method=method, weights="w")
    assert left_over["by sweep"] == 0


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("formula", "scope"), [("y ~ (x + z + g)^2 + count", None), ("y ~ offset(w)", "~ x * g + z")])
def test_stepwise_is_swept(scheme, formula, scope, monkeypatch):
    resamples = SCHEMES[scheme](with_gaps(sample_data()).drop_nulls("z"))
    assert_as_refitted(resamples, tc.stepwise(tc.lm, scope=scope), formula, weights="w")
    monkeypatch.delattr(refit.Candidate, "fit")
    with quiet():
        assert tc.map_models(resamples, tc.stepwise(tc.lm, scope=scope), formula, weights="w")["error"].is_null().all()


@pytest.mark.parametrize(("formula", "family"), [("ill ~ x * g + z", "binomial"), ("y ~ x + z + count", "Gamma")])
def test_a_stepwise_glm_on_resamples_is_the_one_that_a_real_fit_gives(formula, family, left_over):
    folds, fitter = SCHEMES["kfold"](with_gaps(sample_data())), tc.stepwise(tc.glm)
    assert_as_refitted(folds, fitter, formula, family=family)
    assert left_over["by predict_many"] == 0
    with quiet():
        quick, slow = (tc.map_models(folds, fitter, formula, family=family, sweep=sweep) for sweep in (True, False))
        assert [model.path["step"].to_list() for model in quick["model"]] == [
            model.path["step"].to_list() for model in slow["model"]
        ]
        assert_close(tc.tidy(quick)["std_error"], tc.tidy(slow)["std_error"], 1e-6)


@pytest.mark.parametrize(("fitter", "grid"), [(tc.glmnet, PENALTIES), (tc.regsubsets, SIZES)])
@pytest.mark.parametrize("formula", ["y ~ ns(x, 3) + z", "y ~ x + z + w + rare", "y ~ x + z + w + factor(rare)"])
def test_one_fit_per_resample_serves_what_a_sweep_cannot(fitter, grid, formula, left_over):
    data = sample_data().with_columns(rare=(pl.int_range(60) == 7) + (pl.col("z") > 0) * 2 * ("factor" in formula))
    assert_as_refitted(SCHEMES["kfold"](data), fitter, formula, grid=grid)
    assert left_over["by sweep"] > 0
    assert left_over["by predict_many"] == 0


@pytest.mark.parametrize(
    ("fitter", "formula", "args"),
    [
        (tc.glmnet, "y ~ x + z", {"grid": {"penalty": [1, -1]}}),
        (tc.glmnet, "I(x > 5) ~ x + z", {"grid": {"penalty": [0.1, 0]}, "family": "binomial"}),
        (tc.regsubsets, "y ~ x + z + I(x + z)", {"grid": SIZES}),
        (tc.stepwise(tc.lm, scope="~ g * x + z"), "y ~ g:x", {}),
        (tc.stepwise(tc.lm), "y ~ x + g + I(z / 1e3) + w", {}),
    ],
)
def test_awkward_cells_give_what_refits_give(fitter, formula, args):
    assert_as_refitted(SCHEMES["kfold"](with_gaps(sample_data())), fitter, formula, **args)


@pytest.mark.parametrize("column", ["x", "y", "w"])
@pytest.mark.parametrize(
    ("fitter", "args"),
    [
        (tc.glmnet, {"grid": PENALTIES, "mixture": 0.5}),
        (tc.glmnet, {"grid": PENALTIES, "family": "Gamma"}),
        (tc.regsubsets, {"grid": SIZES}),
        (tc.stepwise(tc.lm), {}),
    ],
)
def test_a_huge_held_out_value_changes_no_other_prediction(column, fitter, args):
    def others(data):
        first_fold = tc.crossv_manual(data, np.arange(60) % 3).head(1)
        results = tc.map_models(first_fold, fitter, "y ~ x + z + g", weights="w", **args)
        return tc.collect_predictions(results).filter(pl.col("row") > 0)["pred"]

    data = sample_data()
    for huge in (1e3, 1e6, 1e15):
        spoiled = data.with_columns(pl.when(pl.int_range(60) == 0).then(huge).otherwise(column).alias(column))
        assert_close(others(spoiled), others(data), 1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_tidy_of_a_path_refits_nothing(family, monkeypatch):
    data, args = sample_data(), {"family": family, "penalty_factor": {"z": 0}}
    grid = tc.penalty_grid("count ~ x + z + g", data, n=5, **args)
    expected = [tc.glmnet("count ~ x + z + g", data, penalty=p, **args).coef.values() for p in grid["penalty"]]
    expected = np.concatenate(list(map(list, expected)))
    monkeypatch.delattr(refit.Candidate, "fit")
    found = tc.tidy(tc.fit_with(data, tc.glmnet, "count ~ x + z + g", grid=grid, **args))["estimate"]
    assert_close(found, expected, 1e-7)
    assert (found == 0).to_list() == (expected == 0).tolist()


def test_a_long_logistic_path_that_reuses_hessians_stays_exact():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 25)) + rng.normal(size=(3000, 1))
    data = pl.DataFrame(x).with_columns(y=x[:, :4].sum(axis=1) > rng.logistic(size=3000))
    grid = tc.penalty_grid("y ~ .", data, n=60, family="binomial")
    path = tc.tidy(tc.fit_with(data, tc.glmnet, "y ~ .", grid=grid, family="binomial"))
    for penalty in grid["penalty"][5::12]:
        alone = tc.glmnet("y ~ .", data, penalty=penalty, family="binomial").coef.values()
        np.testing.assert_allclose(path.filter(penalty=penalty)["estimate"], list(alone), atol=1e-6)


@pytest.mark.parametrize(
    ("fitter", "grid"), [(tc.glmnet, PENALTIES), (tc.regsubsets, SIZES), (tc.stepwise(tc.lm), None)]
)
def test_they_work_inside_workflow_and_tuned(fitter, grid):
    folds = SCHEMES["kfold"](with_gaps(sample_data()))
    workflow = tc.workflow(tc.recipe("y ~ x + z + g + w").step_impute_median(), fitter)
    assert_as_refitted(folds, workflow, "y ~ .", grid=grid)
    if grid:
        tuned = tc.tuned(fitter, grid=grid, resampler=SCHEMES["kfold"], metric=tc.rmse)
        assert tc.map_models(SCHEMES["kfold"](sample_data()), tuned, "y ~ x + z + g")["error"].is_null().all()


def test_glmnet_when_every_training_part_lacks_a_level():
    folds = tc.crossv_kfold(sample_data(), 3, group="g", seed=1)
    with quiet():
        results = tc.map_models(folds, tc.glmnet, "y ~ x + g", penalty=0.1)
    assert results["error"].null_count() == 3
    assert tc.collect_predictions(results)["pred"].is_null().all()
