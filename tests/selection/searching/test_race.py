import joblib
import numpy as np
import polars as pl
import pytest
from helpers import assert_close, quiet, sample_data

import tidycv as tc

DATA = sample_data(150)
FOLDS = tc.crossv_kfold(DATA, 10, seed=1)
FORMULAS = {"flat": "y ~ 1", "z": "y ~ z", "cubic": "y ~ poly(x, 3) + z + g", "no g": "y ~ poly(x, 3) + z"}
SCHEMES = {
    "folds": FOLDS,
    "repeats": tc.crossv_kfold(DATA, 4, repeats=3, seed=1),
    "groups": tc.crossv_loo(DATA.with_columns(site=np.arange(150) // 10), group="site"),
    "bootstrap": tc.bootstrap(DATA, 12, seed=1),
    "windows": tc.rolling_origin(DATA, initial=60, assess=10, skip=2),
    "steps": tc.rolling_origin(DATA, initial=60),
    "rows": tc.crossv_loo(DATA),
}


def fates(race):
    return dict(race["candidate", "dropped_after"].rows())


def assert_part_of(race, full):
    keys = ["candidate", "id", "row"]
    ours = tc.collect_predictions(race).sort(keys)
    theirs = tc.collect_predictions(full).join(ours[keys], on=keys).sort(keys)
    assert ours.schema == theirs.schema and ours["truth"].equals(theirs["truth"])
    field = "prob" if "prob" in ours.columns else "pred"
    assert_close(ours[field], theirs[field])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_race_is_a_part_of_the_grid_with_its_winner(scheme):
    race = tc.race_models(SCHEMES[scheme], tc.lm, FORMULAS, metric=tc.rmse)
    full = tc.map_models(SCHEMES[scheme], tc.lm, FORMULAS)
    assert_part_of(race, full)
    assert fates(race)["flat"] == race.filter(candidate="flat").height < SCHEMES[scheme].height
    ours, theirs = (tc.compare_models(results, tc.rmse) for results in (race, full))
    assert ours["candidate"][0] == theirs["candidate"][0]
    assert_close(ours["conf_low"], theirs.filter(pl.col("candidate").is_in(ours["candidate"].to_list()))["conf_low"])


def test_the_first_look_is_the_test_of_compare_models():
    grid = {"k": range(1, 60, 2)}
    race = tc.race_models(FOLDS, tc.knn, "y ~ x", grid=grid, metric=tc.rsquare, burn_in=5, alpha=0.2)
    first = tc.map_models(FOLDS.filter(pl.col("id").is_in(race["id"][:5].to_list())), tc.knn, "y ~ x", grid=grid)
    beaten = tc.compare_models(first, tc.rsquare).filter(pl.col("p_value") < 0.2)["k"]
    assert 0 < len(beaten) < 29 and set(race.filter(dropped_after=5)["k"]) == set(beaten)


def test_the_first_windows_span_the_whole_backtest():
    race = tc.race_models(SCHEMES["steps"], tc.lm, FORMULAS, metric=tc.rmse)
    assert np.ptp(race["n_train"][:3].to_numpy()) > 45


def test_single_rows_are_not_judged_by_a_handful():
    race = tc.race_models(SCHEMES["rows"], tc.lm, FORMULAS, metric=tc.mae, alpha=0.4)
    assert race["dropped_after"].min() == 20


def test_each_fit_is_made_once_and_kept():
    fits = []

    def counted(formula, data):
        fits.append(formula)
        return tc.lm(formula, data)

    race = tc.race_models(FOLDS, counted, FORMULAS, metric=tc.rmse)
    assert tc.tidy(race)["id"].n_unique() == 10
    assert len(fits) == race.height < 40


def test_swept_coefficients_belong_to_their_resample():
    race = tc.race_models(FOLDS, tc.lm, FORMULAS, metric=tc.rmse).filter(candidate="cubic")
    assert_close(
        tc.tidy(race).filter(term="z")["estimate"], [tc.lm(FORMULAS["cubic"], t).coef["z"] for t in race["train"]]
    )


def test_a_workflow_of_classes_on_workers():
    fitter, grid = tc.workflow(tc.recipe("ill ~ x + z").step_normalize(), tc.knn), {"k": [1, 15, 25]}
    with joblib.parallel_config("threading"):
        race = tc.race_models(FOLDS, fitter, grid=grid, metric=tc.roc_auc, n_jobs=2)
    assert_part_of(race, tc.map_models(FOLDS, fitter, grid=grid))


def test_only_finishers_are_summarized_beside_other_results(tmp_path):
    race = tc.race_models(FOLDS, tc.lm, FORMULAS, metric=tc.rmse)
    tc.save(pl.concat([race, tc.map_models(FOLDS, tc.lm, {"line": "y ~ x"})], how="diagonal"), tmp_path / "all")
    finished = [label for label, count in fates(race).items() if count is None]
    assert "flat" not in finished
    assert tc.collect_metrics(tc.load(tmp_path / "all"), tc.rmse)["candidate"].to_list() == [*finished, "line"]
    with pytest.raises(tc.InputError, match="dropped all"):
        tc.select_best(race.filter(candidate="flat"), tc.rmse)


def test_those_beaten_by_a_leader_that_fails_come_back():
    last = tc.race_models(FOLDS, tc.lm, "y ~ 1", metric=tc.rmse)["train"][-1].to_polars()

    def fragile(formula, data):
        if "poly" in formula and data.equals(last):
            raise RuntimeError("too late")
        return tc.lm(formula, data)

    formulas = {"flat": "y ~ 1", "line": "y ~ x", "cubic": FORMULAS["cubic"]}
    with pytest.warns(UserWarning, match=r"1 of \d+ fits failed.*too late") as caught:
        race = tc.race_models(FOLDS, fragile, formulas, metric=tc.rmse)
    assert len(caught) == 1 and fates(race)["cubic"] == 10
    assert tc.select_best(race, tc.rmse).label == "line"


def test_if_every_fit_fails_the_error_is_raised():
    with pytest.raises(tc.InputError, match="absent"):
        tc.race_models(FOLDS, tc.lm, ["y ~ absent", "y ~ x + absent"], metric=tc.rmse)


def test_skipping_hard_rows_wins_no_race():
    is_hard = (pl.col("x") - 5).abs() > 2
    data = DATA.with_columns(easy=pl.when(~is_hard).then("x"))
    with quiet():
        race = tc.race_models(tc.crossv_kfold(data, 10, seed=1), tc.lm, ["y ~ easy", "y ~ poly(x, 3)"], metric=tc.rmse)
    assert fates(race)["lm(y ~ poly(x, 3))"] is None


def test_a_race_without_standard_errors_says_so():
    with pytest.warns(UserWarning, match="no standard error"):
        race = tc.race_models(SCHEMES["steps"][:24], tc.lm, FORMULAS, metric=tc.rsquare_cor)
    assert race.height == 96


def test_one_progress_bar_counts_the_fits(capsys):
    race = tc.race_models(FOLDS, tc.lm, FORMULAS, metric=tc.rmse, progress=True)
    shown = capsys.readouterr().err
    assert f"{race.height}/40" in shown and shown.count("\n") == 1


@pytest.mark.parametrize(
    ("resamples", "options", "message"),
    [
        (FOLDS[:2], {}, "burn_in=3 is more than the 2 resamples"),
        (FOLDS, {"burn_in": 1}, "at least 2"),
        (FOLDS, {"alpha": 0.9}, "a fitter's goes in grid"),
        (FOLDS, {"metric": "rmse"}, "tc.rmse"),
        (FOLDS, {"metric": [tc.rmse, tc.mae]}, "one metric"),
        (FOLDS, {"include_train": True}, "map_models"),
        (SCHEMES["rows"], {"metric": tc.roc_auc}, "would mislead"),
    ],
)
def test_bad_input_is_refused_before_any_fit(resamples, options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.race_models(resamples, lambda formula, data: 1 / 0, FORMULAS, **{"metric": tc.rmse} | options)
