"""Each hint is followed, and must work."""

import numpy as np
import polars as pl
import pytest
from helpers import sample_data

import tidycv as tc

DATA = sample_data().with_columns(pl.col("w").alias("net weight"))


def refusal(term):
    with pytest.raises(ValueError) as caught:
        tc.lm(f"y ~ {term}", DATA)
    return str(caught.value)


@pytest.mark.parametrize(
    ("term", "fixes"),
    [
        ("s(x)", ["ns(x, df = k)"]),
        ("rcs(x, 4)", ["ns(x, df = 3)"]),
        ("C(g, Treatment('b'))", ["C(g, base = 'b')", "relevel(factor(g), ref = 'b')"]),
        ("C(g, Sum())", ["C(g, sum)", "C(g, helmert)", "C(g, poly)"]),
        ("C(g, contr.sum(3))", ["C(g, contr.sum)", "C(g, contr.treatment, base = 2)"]),
        ("Q('net weight')", ["`net weight`"]),
        ("net weight", ["`net weight`"]),
        ("standardize(x)", ["scale(x)"]),
    ],
)
def test_a_suggested_term_fits(term, fixes):
    for fix in fixes:
        assert fix in refusal(term)
        grid = {"k": [3]} if "k)" in fix else None
        assert tc.fit_with(DATA, tc.lm, f"y ~ {fix}", grid=grid)["model"][0].nobs == 60


@pytest.mark.parametrize(
    ("name", "fix", "column"),
    [
        ("lag", "pl.col('x').shift(1)", pl.col("x").shift(1)),
        ("lead", "pl.col('x').shift(-1)", pl.col("x").shift(-1)),
        ("diff", "pl.col('x').diff()", pl.col("x").diff()),
        ("cumsum", "pl.col('x').cum_sum()", pl.col("x").cum_sum()),
    ],
)
def test_what_reads_other_rows_is_made_as_a_column(name, fix, column):
    message = refusal(f"{name}(x)")
    assert f"data.with_columns(new={fix})" in message and "context" not in message
    assert tc.lm("y ~ new", DATA.with_columns(new=column)).nobs >= 59


def test_context_is_offered_only_for_what_works_row_by_row():
    assert "if it works on each row alone, pass it in context=" in refusal("asinh(x)")
    assert tc.lm("y ~ asinh(x)", DATA, context={"asinh": np.arcsinh}).nobs == 60
