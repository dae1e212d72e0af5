import pytest

import tidycv as tc
from tidycv.formula.syntax.writing import write_in


def test_added_predictors_stay_one_unit():
    assert tc.add_predictors("y ~ x", "~a + b", "~c") == "y ~ x + a + b + c"
    assert tc.add_predictors("y ~ x", "~a + b", fun=":") == "y ~ x : (a + b)"
    assert tc.add_predictors("y ~ x # base", "~z") == "y ~ x + z"
    assert tc.add_predictors("~x", "~a + b", fun="-") == "~ x - (a + b)"


def test_reformulate():
    assert tc.reformulate(["x", "2020"], "log(y)", intercept=False) == "log(y) ~ x + `2020` - 1"
    assert tc.reformulate([]) == "~ 1"


def test_formulas_must_be_one_sided():
    with pytest.raises(ValueError, match="one-sided"):
        tc.formulas("~y", "y ~ x")


@pytest.mark.parametrize(
    ("formula", "value", "want"),
    [
        ("y ~ poly(x, d = d) + d.x + d(x)", 3, "y ~ poly(x, d = 3) + d.x + d(x)"),
        ("y ~ I(d^x)", -0.5, "y ~ I((-0.5)^x)"),
        ("y ~ ns(x, knots = d)", [1, 2.5], "y ~ ns(x, knots = c(1, 2.5))"),
        ("y ~ log(d)", "x", "y ~ log(x)"),
        ("y ~ I(g == d)", "x", 'y ~ I(g == "x")'),
        ("y ~ d", 'z") + w', 'y ~ "z\\") + w"'),
    ],
)
def test_grid_values_are_written_in_as_values(formula, value, want):
    assert write_in(formula, {"d": value}, ["x", "g"]) == want
