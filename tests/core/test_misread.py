"""Files as people save them: each gives the right fit, or an error whose advice works."""

import io
import re

import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data(30).select("x", "z", "y")


@pytest.mark.parametrize(
    "data",
    [
        pl.read_csv(DATA.to_pandas().to_csv().encode()),
        pd.read_csv(io.StringIO(DATA.to_pandas().sample(20, random_state=0).to_csv() + ",,,\n")),
        DATA.with_row_index("X", 1),
        DATA.with_row_index("...1").with_columns(pl.format("car {}", "...1")),
    ],
)
def test_row_labels_stay_out_of_the_dot(data):
    name = data.columns[0]
    for fit in (
        lambda: tc.lm("y ~ .", data),
        lambda: tc.map_models(tc.crossv_kfold(data), tc.lm, ["y ~ .", "y ~ .^2"]),
    ):
        with pytest.raises(ValueError, match="row numbers or row names"):
            fit()
    assert list(tc.lm(f"y ~ . - `{name}`", data).coef) == ["(Intercept)", "x", "z"]


@pytest.mark.parametrize(
    "data", [DATA.rename({"x": ""}), DATA.with_row_index("X", 5), DATA.with_row_index("X", 1).select("X", "y")]
)
def test_a_real_predictor_may_have_such_a_name(data):
    assert len(tc.lm("y ~ .", data).coef) == data.width


def test_the_advice_for_gaps_in_numbers_works():
    text = b"paid,y\n10.5,1\n ,2\n31.25,2\n-,3\n40,5\n"
    with pytest.raises(ValueError, match=re.escape("null_values=[' ', '-']") + ".*step_impute_median"):
        tc.lm("y ~ paid", pl.read_csv(text))
    assert tc.lm("y ~ paid", pl.read_csv(text, null_values=[" ", "-"])).nobs == 3


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ x", pl.read_csv(b"x;y;size, cm\n1;2;3,5\n"), "separator=';'"),
        ("y ~ x", DATA.rename({"x": "x "}), "data.rename(str.strip)"),
        ("y ~ x", DATA.rename({"x": "\ufeffx"}), "data.rename({'\\ufeffx': 'x'})"),
        ("y ~ .", pl.read_csv(b"Title,,\ny,x,z\n1,2,3\n"), "skip_rows="),
        ("y ~ x", {"x": ["1", "2", "3", "#DIV/0!"], "y": [1, 2, 3, 4]}, "null_values=['#DIV/0!']"),
        ("y ~ g", {"g": ["a", "a\u200b", "b"], "y": [1, 2, 3]}, "strip_chars('\\u200b')"),
        ("y ~ .", DATA.with_columns(z=None), "every value is missing in 'z'"),
        ("y ~ . - z", DATA.with_columns(z=None), "every value is missing in 'z'"),
        ("y ~ x + z", {"x": [1, None], "z": [None, 1], "y": [1, 2]}, "step_impute_median"),
        ("y ~ NO2(ppb)", DATA.rename({"x": "NO2(ppb)"}), "write `NO2(ppb)`"),
        ("y ~ z + rate (%)", DATA.rename({"x": "rate (%)"}), "write `rate (%)`"),
        ("y ~ half-life", DATA.rename({"x": "half-life"}), "write `half-life`"),
        ("y ~ C(x, Treatment(reference='a'))", DATA, "C(g, base = 'b')"),
        ("y ~ C(x, Sum)", DATA, "'sum'"),
        ("y ~ s(x, bs = 'cr')", DATA, "ns(x, df = k)"),
        ("y ~ x + (1 | z)", DATA, "lmer"),
    ],
)
@pytest.mark.filterwarnings("ignore:as in R")
def test_the_error_gives_the_fix(formula, data, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        tc.lm(formula, data)


def test_reformulate_takes_the_names_of_a_spreadsheet():
    data = DATA.rename({"x": "weight (kg)", "z": "age ", "y": " y"})
    model = tc.lm(tc.reformulate(data.columns[:2], " y"), data)
    assert_close(model.coef.values(), tc.lm("y ~ x + z", DATA).coef.values())


@pytest.mark.parametrize(("odd", "message"), [("North", "only in case"), (" ", "blank cells")])
def test_doubtful_levels_warn_unless_they_are_meant(odd, message):
    data = DATA.with_columns(g=pl.Series(["north", odd, "south"] * 10))
    with pytest.warns(UserWarning, match=message):
        tc.lm("y ~ g", data)
    assert len(tc.lm("y ~ factor(g)", data).coef) == 3
