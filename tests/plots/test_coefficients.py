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
