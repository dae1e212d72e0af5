import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data(120).with_columns(half=np.arange(120) % 2)


@pytest.mark.parametrize("by", [["g"], ["g", "half"], ["ill"], ["id"], ["model", "half"], ["a, b=c"]])
def test_each_row_meets_the_model_of_its_own_group(by):
    data = DATA.with_columns(pl.col("g").alias(name) for name in by if name not in DATA.columns)
    fits, new = tc.fit_with(data, tc.lm, {"flat": "y ~ 1", "line": "y ~ x"}, by=by), data.reverse()
    means = new.select(pl.col("y").mean().over(by)).to_series()
    assert_close(tc.spread_predictions(new, fits)["flat"], means)
    assert_close(tc.spread_residuals(new, fits)["flat"], new["y"] - means)
    long = tc.gather_predictions(new, fits, key="fit")
    assert long["fit"].to_list() == ["flat"] * 120 + ["line"] * 120
    assert_close(long["pred"][:120], means)


def test_a_group_without_a_fit_gets_null():
    fits = tc.fit_with(DATA, tc.lm, {"flat": "y ~ 1"}, by="g")
    with pytest.warns(UserWarning, match="2 rows get null"):
        assert tc.spread_predictions({"g": ["new", "a", None]}, fits)["flat"].is_null().to_list() == [True, False, True]
    assert tc.gather_predictions(DATA[:0], fits).columns == ["model", *DATA.columns, "pred"]


def test_groups_are_matched_by_value_whatever_their_type():
    fits = tc.fit_with(DATA, tc.lm, {"flat": "y ~ 1"}, by=["g", "half"])
    new = DATA.with_columns(pl.col("g").cast(pl.Enum(["c", "b", "a"])), pl.col("half").cast(float))
    assert_close(tc.spread_predictions(new, fits)["flat"], tc.spread_predictions(DATA, fits)["flat"])


def test_without_the_by_columns_every_fit_meets_every_row():
    fits = tc.fit_with(DATA, tc.lm, {"line": "y ~ x"}, by="half")
    assert tc.gather_predictions({"x": [1]}, fits)["model"].to_list() == ["line, half=0", "line, half=1"]


@pytest.mark.parametrize("what", ["predictions", "residuals"])
def test_a_verb_for_one_model_points_here_when_given_many(what):
    with pytest.raises(TypeError, match=f"gather_{what}"):
        getattr(tc, f"add_{what}")(DATA, tc.fit_with(DATA, tc.lm, "y ~ x", by="g"))


def test_rows_meet_their_own_group_whatever_the_ids():
    fits = tc.fit_with(DATA, tc.lm, "y ~ x", by="g")
    relabelled = fits.with_columns(id=pl.format("Model {}", "g"))
    assert tc.gather_predictions(DATA, relabelled).equals(tc.gather_predictions(DATA, fits))
