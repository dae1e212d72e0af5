import functools

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, sample_data
from scipy import stats

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 3, seed=1)


def labels(results):
    return results["candidate"].unique(maintain_order=True).to_list()


def test_the_results_frame_has_its_schema():
    results = tc.map_models(
        FOLDS, tc.knn, "y ~ poly(x, d)", grid={"d": [1, 2], "k": np.array([3]), "scale": [True], "ties": ["all"]}
    )
    assert dict(results.schema) == {
        "candidate": pl.String,
        "formula": pl.String,
        "d": pl.Int64,
        "k": pl.Int64,
        "scale": pl.Boolean,
        "ties": pl.String,
        "id": pl.String,
        "repeat": pl.Int64,
        "train": pl.Object,
        "test": pl.Object,
        "model": pl.Object,
        "n_train": pl.Int64,
        "set": pl.String,
        "predictions": pl.List(pl.Struct({"row": pl.Int64, "truth": pl.Float64, "pred": pl.Float64})),
        "error": pl.String,
    }
    row = results.row(-1, named=True)
    assert row["candidate"] == "knn(y ~ poly(x, 2), k=3, scale=True, ties='all')"
    assert row["model"].candidate.params == {"d": 2, "k": 3, "scale": True, "ties": "all"}
    assert_close(row["model"].predict(row["test"]), [entry["pred"] for entry in row["predictions"]])


def test_labels_tell_candidates_apart():
    assert labels(tc.map_models(FOLDS, tc.glm, "y ~ x", family="Gamma")) == ["glm(y ~ x, family='Gamma')"]
    assert labels(tc.map_models(FOLDS, functools.partial(tc.knn, k=2), "y ~ x")) == ["knn(y ~ x, k=2)"]
    mixed = tc.map_models(
        FOLDS, tc.lm, {"line": "y ~ x", "curve": "y ~ poly(x, d)"}, grid=pl.DataFrame({"d": [2, 3, 3]})
    )
    assert labels(mixed) == ["line", "curve, d=2", "curve, d=3"]
    assert mixed["d"].to_list()[::3] == [None, 2, 3]
    assert tc.map_models(FOLDS, tc.lm, "y ~ I(x^p)", grid={"p": [1, 2.5]}).schema["p"] == pl.Float64


def test_a_wrapper_is_never_swept_in_place_of_what_it_wraps():
    @functools.wraps(tc.lm)
    def halved(formula, data):
        return tc.lm(formula, data.with_columns(pl.col("y") / 2))

    assert_close(*(predicted(tc.map_models(FOLDS, f, "y ~ x")) * m for f, m in ((halved, 2), (tc.lm, 1))))


@pytest.mark.parametrize("seed", [None, 3, tc.Rng(3)])
def test_a_model_built_later_draws_the_same_ties(seed):
    row = tc.map_models(FOLDS, tc.knn, "y ~ g", k=2, ties="random", seed=seed).row(0, named=True)
    assert_close(row["model"].predict(row["test"]), [entry["pred"] for entry in row["predictions"]])


def test_results_are_plain_polars(tmp_path):
    both = pl.concat(
        [
            tc.map_models(FOLDS, tc.lm, "y ~ poly(x, d)", grid={"d": [1, 3]}),
            tc.map_models(FOLDS, tc.knn, "y ~ z", grid={"k": [1]}),
        ],
        how="diagonal",
    )
    both.select(pl.exclude(pl.Object)).write_parquet(tmp_path / "results.parquet")
    saved = pl.read_parquet(tmp_path / "results.parquet")
    assert tc.collect_metrics(saved).equals(tc.collect_metrics(both))
    for results in (saved, both.sort("id", descending=True), both.filter(pl.col("id") != "Fold2"), both[3:]):
        assert tc.select_best(results, tc.rmse).params == {"d": 3}
    with pytest.raises(ValueError, match="fitter is unknown"):
        tc.select_best(saved, tc.rmse).fit(DATA)


def test_include_train_predicts_the_training_rows_with_the_same_model():
    results = tc.map_models(FOLDS, tc.knn, "y ~ x", k=1, include_train=True)
    assert tc.collect_metrics(results, tc.mae).select("set", pl.col("mean") == 0).rows() == [
        ("valid", False),
        ("train", True),
    ]
    assert results["model"][0] is results["model"][3]


def test_a_model_per_group():
    data = DATA.select("x", "y", "g", "ill")
    results = tc.fit_with(data, tc.lm, "y ~ .", by=["g", "ill"])
    assert results.select("id", "g", "ill").row(1) == ("g=a, ill=True", "a", True)
    assert results["model"][1].coef == pytest.approx(tc.lm("y ~ x", data.filter(g="a", ill=True)).coef)
    assert predicted(results, "truth").equals(data["y"])


def test_unseen_levels_give_null_and_one_warning():
    data = DATA.with_columns(DATA["g"].clone().scatter([1, 2], ["odd", "odder"]))
    with pytest.warns(UserWarning, match="g = odd.*g = odder") as caught:
        results = tc.map_models(tc.crossv_loo(data), tc.lm, ["y ~ g", "y ~ g + x"])
    assert len(caught) == 1
    assert tc.collect_metrics(results, tc.mae)["n_unscored"].to_list() == [2, 2]


def test_failed_fits_cost_their_own_rows_and_one_warning():
    with pytest.warns(UserWarning, match="6 of 9 fits failed") as caught:
        results = tc.map_models(FOLDS, tc.lm, ["y ~ nope", "y ~ x", "y ~ poly(x, 45)"])
    assert len(caught) == 1
    assert results["error"].is_null().to_list() == [False] * 3 + [True] * 3 + [False] * 3
    assert tc.select_best(results, tc.rmse).formula == "y ~ x"


def test_a_bad_row_fails_only_the_fits_that_train_on_it():
    data = DATA.with_columns(DATA["y"].clone().scatter(7, -1))
    with pytest.warns(UserWarning, match="59 of 60 fits failed.*row 7"):
        assert tc.map_models(tc.crossv_loo(data), tc.glm, "y ~ x", family="Gamma")[
            "error"
        ].is_null().arg_true().to_list() == [7]


def test_one_groups_fault_is_not_anothers():
    data = {"g": list("aaaabbbb"), "e": [1, 1, 2, 2, 1, 2, 3, 3], "y": range(8)}
    with pytest.warns(UserWarning, match="1 of 2 fits failed"):
        tc.fit_with(data, tc.lm, "y ~ factor(e, labels = c('lo', 'mid', 'hi'))", by="g")


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas, lambda d: {c.name: c.to_numpy(writable=True) for c in d}]
)
def test_a_later_edit_of_the_data_changes_no_fit(convert):
    data = convert(DATA["x", "y"])
    model, results = tc.lm("y ~ x", data), tc.fit_with(data, tc.lm, "y ~ x")
    cell = tc.map_models(tc.crossv_loo(data), tc.lm, "y ~ x")["model"][5]
    if isinstance(data, dict):
        data["y"][0] = 1e6
    else:
        (data if isinstance(data, pl.DataFrame) else data.loc)[0, "y"] = 1e6
    assert max(tc.glance(fit)["sigma"].item() for fit in (model, results, cell)) < 5


def test_the_response_may_use_the_context_with_any_fitter():
    def fitter(formula, data, context):
        return type("Fit", (), {"predict": staticmethod(tc.lm(formula, data, context=context).predict)})()

    results = tc.map_models(FOLDS, fitter, "f(y) ~ x", context={"f": np.log})
    assert_close(predicted(results, "truth"), DATA["y"].log())


def test_a_bootstrap_that_draws_every_row_has_nothing_to_score():
    straps = tc.bootstrap({"y": [1.0, 2, 4]}, 20, seed=1)
    scorable = sum(len(cell) > 0 for cell in straps["test"])
    for sweep in (True, False):
        assert (
            tc.collect_metrics(tc.map_models(straps, tc.lm, "y ~ 1", sweep=sweep), tc.mae)["n"].item() == scorable < 20
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.map_models(DATA, tc.lm, "y ~ x"), "crossv_kfold"),
        (lambda: tc.map_models(tc.initial_split(DATA), tc.lm, "y ~ x"), "validation_set"),
        (lambda: tc.map_models(FOLDS, "y ~ x", tc.lm), "fitter must be"),
        (lambda: tc.map_models(FOLDS, tc.lm, []), "formulas must be"),
        (lambda: tc.map_models(FOLDS, tc.lm, "y ~ xx"), "did you mean 'x'"),
        (lambda: tc.map_models(FOLDS, tc.lm, "y ~ poly(x, degree)", grid={"degre": [1]}), "did you mean 'degree'"),
        (lambda: tc.map_models(FOLDS, tc.lm, "y ~ poly(x, z)", grid={"z": [1]}), "also a data column"),
        (lambda: tc.map_models(FOLDS, tc.lm, "y ~ poly(x, id)", grid={"id": [1]}), "column of the results"),
        (lambda: tc.map_models(FOLDS, tc.knn, "y ~ x", grid={"k": []}), "no values"),
        (lambda: tc.map_models(FOLDS, tc.knn, "y ~ x", grid={"k": [1]}, k=2), "both"),
        (lambda: tc.map_models(FOLDS, tc.lm, "y ~ x", weight="w"), "did you mean 'weights'"),
        (lambda: tc.map_models(FOLDS, tc.lm, "y ~ x", n_jobs=0), "n_jobs=0"),
        (lambda: tc.map_models(FOLDS, tc.knn, ["y ~ x", "g ~ x"]), "different kinds"),
        (lambda: tc.map_models(pl.concat([FOLDS, FOLDS]), tc.lm, "y ~ x"), "repeats an id"),
        (lambda: tc.map_models(pl.concat([FOLDS, tc.bootstrap(DATA[1:], 1)]), tc.lm, "y ~ x"), "different data"),
        (lambda: tc.map_models(tc.crossv_loo({"y": range(30_000)}), tc.lm, "y ~ 1", include_train=True), "500,000,000"),
        (lambda: tc.grid_random({"k": [1, 2, 2]}, 3), "2 distinct rows"),
        (lambda: tc.grid_random({"k": stats.randint(1, 3)}, 3), "2 distinct rows"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_random_grids_are_distinct_seeded_and_typed():
    space = {
        "alpha": stats.loguniform(0.01, 10),
        "depth": stats.randint(1, 9),
        "kind": ["a", "b"],
        "layers": [(1,), (2, 2)],
    }
    grid = tc.grid_random(space, 20, seed=1)
    assert grid.rows() == tc.grid_random(space, 20, seed=1).rows()
    assert grid.dtypes == [pl.Float64, pl.Int64, pl.String, pl.Object]
    assert grid["alpha"].is_between(0.01, 10).all() and grid["alpha"].is_unique().all()


def test_class_probabilities_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr("tidycv.fitting.engine.MAX_PREDICTIONS", 100)
    folds = tc.crossv_kfold(sample_data(60), seed=1)
    assert tc.map_models(folds, tc.knn, "ill ~ x").height == 5
    with pytest.raises(ValueError, match=r"of 3 classes .* limit of 100"):
        tc.map_models(folds, tc.knn, "g ~ x")


def test_fit_with_makes_a_real_fit_of_each_group_without_a_sweep():
    swept, refitted = (tc.fit_with(sample_data(), tc.lm, "y ~ x", by="g", sweep=sweep) for sweep in (True, False))
    assert all(model.kept_fit is None for model in swept["model"])
    assert all(model.kept_fit is not None for model in refitted["model"])
    assert_close(tc.tidy(swept)["estimate"], tc.tidy(refitted)["estimate"])


def test_permutations_are_sent_to_map_resamples():
    with pytest.raises(tc.InputError, match="map_resamples"):
        tc.map_models(tc.permute(sample_data(), 3, "y", seed=1), tc.lm, "y ~ x")
