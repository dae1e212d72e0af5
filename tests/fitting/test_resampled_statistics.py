import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data()


def test_intervals_are_percentiles_of_each_candidate_and_term():
    straps = tc.bootstrap(DATA, 50, seed=1)
    slopes = [tc.lm("y ~ z", cell).coef["z"] for cell in straps["train"]]
    table = tc.boot_intervals(tc.tidy(tc.map_models(straps, tc.lm, ["y ~ z", "y ~ x + z"])), 0.8)
    assert table.height == 5
    assert_close(table.row(1)[2:], [np.mean(slopes), np.std(slopes, ddof=1), *np.quantile(slopes, [0.1, 0.9])])


def test_a_score_column_is_not_taken_for_a_label():
    results = tc.map_models(tc.bootstrap(DATA, 20, seed=1), tc.lm, "y ~ I(x^p)", grid={"p": [0.5, 1.5]})
    assert tc.boot_intervals(tc.tidy(tc.add_metrics(results))).equals(tc.boot_intervals(tc.tidy(results)))


def test_permutations_break_only_the_columns_named():
    found = tc.map_resamples(
        tc.permute(DATA, 3, "y", seed=1), lambda d: {"sum": d["y"].sum(), "first": d["y"][0], "x": d["x"][0]}
    )
    assert_close(found.filter(term="sum")["estimate"], [DATA["y"].sum()] * 3)
    assert found.filter(term="first")["estimate"].n_unique() == 3
    assert found.filter(term="x")["estimate"].unique().item() == DATA["x"][0]


def test_the_held_out_side_and_faults():
    folds = tc.crossv_kfold(DATA, 3)
    assert tc.map_resamples(folds, len, on="test")["estimate"].to_list() == [20] * 3
    with pytest.raises(TypeError, match="number or a dict"):
        tc.map_resamples(folds, lambda data: data["y"])
    with pytest.raises(ZeroDivisionError, match="Fold1"):
        tc.map_resamples(folds, lambda data: 1 / 0)


def test_null_estimates_are_left_out_class_by_class():
    estimates = pl.DataFrame(
        {
            "id": [f"Bootstrap{n}" for n in "112233"],
            "class": list("ababab"),
            "term": "x",
            "estimate": [1, 10, 3, None, 5, 30],
        }
    )
    with pytest.warns(UserWarning, match="no estimate of 'x'.* 2 at the least"):
        table = tc.boot_intervals(estimates, 0.5)
    assert table["class", "estimate", "conf_low", "conf_high"].rows() == [("a", 3, 2, 4), ("b", 20, 15, 25)]


@pytest.mark.parametrize(
    "folds",
    [
        tc.crossv_kfold(DATA, 50),
        tc.crossv_kfold(DATA, 3, repeats=2),
        tc.crossv_loo(DATA),
        tc.crossv_mc(DATA, 99),
        tc.rolling_origin(DATA, 40),
        tc.permute(DATA, 9, "y"),
    ],
)
def test_folds_are_not_taken_for_bootstrap_samples(folds):
    with pytest.raises(ValueError, match=r"bootstrap\(data, 2000\)"):
        tc.boot_intervals(tc.map_resamples(folds, lambda data: data["y"].mean()))


def test_ids_of_no_known_scheme_get_a_warning():
    with pytest.warns(UserWarning, match="is not that of a bootstrap sample"):
        tc.boot_intervals(tc.tidy(tc.map_models(tc.crossv_loo(DATA, group="g"), tc.lm, "y ~ x")))


@pytest.mark.filterwarnings("error")
def test_bootstrap_samples_made_by_hand_get_no_warning():
    straps = tc.bootstrap(DATA, 50, seed=1)
    found, want = (
        tc.boot_intervals(tc.map_resamples(resamples, lambda data: data["y"].mean()))
        for resamples in (tc.crossv_manual(DATA, tc.index_pairs(straps)), straps)
    )
    assert found.equals(want)
