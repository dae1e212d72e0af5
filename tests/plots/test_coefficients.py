import numpy as np
import polars as pl
import pytest
from drawing import lines_of
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data()


def test_coefficients_get_a_line_each_and_are_zero_where_absent():
    formula = "y ~ z + poly(x, d, raw=TRUE)"
    fits = tc.fit_with(DATA, tc.lm, formula, grid={"d": [1, 2]})
    table = tc.plot_coefficients(fits, "d").data
    assert_close(table[table["term"] == "z"]["estimate"], [model.coef["z"] for model in fits["model"]])
    assert (table.groupby("term").size() == 2).all() and (table["estimate"] == 0).any()
    grouped = tc.fit_with(DATA, tc.lm, "y ~ z + I(x^d)", grid={"d": [1, 2]}, by="ill")
    assert [len(lines) for lines in lines_of(tc.plot_coefficients(grouped, "d"))] == [3, 3]


@pytest.mark.filterwarnings("ignore")
def test_a_null_estimate_is_left_out_of_the_mean():
    data = sample_data().with_columns(g=np.array(["a"] + ["b", "c"] * 29 + ["b"]))
    results = tc.map_models(tc.bootstrap(data, 8, seed=2), tc.lm, "y ~ g + poly(x, degree)", grid={"degree": [1, 2]})
    want = tc.tidy(results).filter(term="gc", degree=1)["estimate"]
    drawn = tc.plot_coefficients(results, "degree").data.query("term == 'gc' and x == 1")
    assert want.has_nulls() and drawn["estimate"].item() == pytest.approx(want.mean())


def test_terms_are_ranked_whatever_their_units():
    x = np.random.default_rng(1).normal(size=(80, 10))
    data = pl.DataFrame(x * [1e6, *[1] * 9]).with_columns(y=x @ [5, *[1] * 9])
    fits = tc.fit_with(data, tc.glmnet, "y ~ .", grid={"penalty": [2, 0.01]})
    assert tc.plot_coefficients(fits, "penalty").data["colour"].cat.categories[0] == "column_0"
    assert tc.plot_coefficients(fits, "penalty", standardize=False).data["estimate"].min() == 0
    table = tc.plot_coefficients(fits, "penalty").data.query("term == 'column_0'")
    assert_close(table["estimate"], [fit.coef["column_0"] * data["column_0"].std(ddof=0) for fit in fits["model"]])
