import pytest

import tidycv as tc
from tidycv.formula.syntax.writing import update_formula, write_in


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


@pytest.mark.parametrize(
    ("old", "new", "want"),
    [
        ("y ~ a + b", "log(.) ~ . - a", "log(y) ~ b"),
        ("y ~ a * b + offset(w) - 1", ". ~ . - a:b", "y ~ a + b + offset(w) - 1"),
        ("y ~ a + offset(w) + b:c", ". ~ . * d", "y ~ a + d + b:c + a:d + b:c:d + offset(w)"),
        ("y ~ a", "~ . + b", "y ~ a + b"),
        ("~ a", "z ~ . + b", "z ~ a + b"),
        ("y ~ a - 1", ". ~ . - a", "y ~ 1 - 1"),
        ("y ~ a - 1", ". ~ . + 1", "y ~ a"),
        ("y + z ~ a + b", "./2 ~ log(.) + I(.^2)", "(y + z)/2 ~ log(a + b) + I((a + b)^2)"),
        # R keeps the offset in the first of these, and loses the brackets in the second.
        ("y ~ a + offset(w)", ". ~ . - offset(w)", "y ~ a"),
        ("y ~ (b > 1)", ". ~ . * c", "y ~ (b > 1) + c + (b > 1):c"),
    ],
)
def test_update_formula(old, new, want):
    assert update_formula(old, new) == want


def test_updating_a_dot_needs_the_columns():
    assert update_formula("y ~ .", "a ~ . - a", ["y", "a", "b c"]) == "a ~ `b c`"
    with pytest.raises(ValueError, match="needs data"):
        update_formula("y ~ .", ". ~ . - a")
