"""Data as users bring it, and what terms learn."""

import datetime as dt
import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data()
CLEAN = tc.lm("y ~ count + I(count^9) + g", DATA).coef


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt8, pl.Int32, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(8, 2)])
def test_every_numeric_type_gives_the_clean_result(dtype):
    assert tc.lm("y ~ count + I(count^9) + g", DATA.with_columns(pl.col("count").cast(dtype))).coef == pytest.approx(
        CLEAN
    )


@pytest.mark.parametrize(
    "data",
    [
        DATA.lazy(),
        DATA.to_dict(as_series=False),
        {name: DATA[name].to_numpy() for name in DATA.columns},
        DATA.to_pandas().set_index(np.arange(60)[::-1]),
        DATA.to_pandas().convert_dtypes().assign(notes=[1, "a", None] * 20),
        DATA.to_pandas().astype({"g": pd.CategoricalDtype(["none", "a", "b", "c"], ordered=True)}),
        DATA.with_columns(pl.col("g").cast(pl.Categorical)),
        DATA.with_columns(pl.col("g").cast(pl.Enum(["none", "a", "b", "c"]))),
        pl.concat([DATA, DATA[:1].with_columns(y=np.nan), DATA[:1].with_columns(g=pl.lit(None, pl.String))]),
        tc.crossv_manual(pl.concat([DATA, DATA[:1]]), [(range(60), [60])])["train"][0],
    ],
    ids=range(10),
)
def test_every_kind_of_frame_gives_the_clean_result(data):
    assert tc.lm("y ~ count + I(count^9) + g", data).coef == pytest.approx(CLEAN)


@pytest.mark.parametrize("term", ["I(t > 0.1)", "I(t %in% c(0.1))", "factor(t)", "cut(t, c(0, 0.1, 1))"])
def test_float32_values_equal_the_decimals_they_stand_for(term):
    data = pl.DataFrame({"t": [0.1, 0.1, 0.2], "y": [1, 2, 4]})
    assert tc.lm(f"y ~ {term}", data.cast({"t": pl.Float32})).coef == tc.lm(f"y ~ {term}", data).coef


def test_declared_levels_keep_their_order():
    data = DATA.to_pandas().astype({"g": pd.CategoricalDtype(["c", "none", "b", "a"])})
    assert list(tc.lm("y ~ g", data).coef) == ["(Intercept)", "gb", "ga"]
    assert set(tc.model_matrix(data, "~ as.numeric(g)")["as.numeric(g)"]) == {1, 3, 4}


@pytest.mark.parametrize(
    "name",
    [
        "net weight",
        "a.b",
        "größe",
        "it's",
        'say "x"',
        "class",
        "lambda",
        "a`b",
        "2020",
        "^x$",
        "*",
        "T",
        "open('made', 'w')",
    ],
)
def test_any_column_name_is_just_a_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, want = DATA.select("y", "g", pl.col("x").alias(name)), tc.lm("y ~ g * x", DATA).predict(DATA)
    assert_close(tc.lm("y ~ .^2", data).predict(data), want)
    assert_close(tc.lm("y ~ g * `" + name.replace("`", "\\`") + "`", data).predict(data), want)
    assert tc.tidy(tc.fit_with(data, tc.lm, "y ~ .", by="g")).height == 6
    assert not list(tmp_path.iterdir())


def test_accents_match_however_they_are_encoded():
    data = DATA.rename({"x": unicodedata.normalize("NFD", "café")})
    assert tc.lm("y ~ café", data).nobs == 60
    levels = ["nord", "süd", unicodedata.normalize("NFD", "süd")]
    assert list(tc.lm("y ~ g", {"g": levels, "y": [1, 2, 3]}).coef) == ["(Intercept)", "gsüd"]


@pytest.mark.parametrize("twin", ["North", "north."])
def test_levels_that_look_alike_warn(twin):
    with pytest.warns(UserWarning, match="look alike"):
        tc.lm("y ~ g", {"g": ["north", "south", twin], "y": [1, 2, 3]})


def test_dates_count_days_and_datetimes_seconds():
    data = pl.DataFrame({"day": [dt.date(1970, 1, d) for d in (1, 2, 4)], "y": [0, 2, 6]})
    assert tc.lm("y ~ day", data).coef["day"] == pytest.approx(2)
    assert list(tc.lm("y ~ factor(day)", data).coef)[1] == "factor(day)1970-01-02"
    assert tc.model_matrix(data, "~ I(day >= '1970-01-02')")[:, 1].to_list() == [0, 1, 1]
    timed = data.with_columns(pl.col("day").cast(pl.Datetime("ms")))
    assert tc.lm("y ~ day", timed).coef["day"] == pytest.approx(2 / 86400)
    with pytest.raises(ValueError, match="a Date in training"):
        tc.lm("y ~ day", data).predict(timed)


def test_a_level_matches_whether_it_is_an_integer_or_a_float():
    model = tc.lm("y ~ factor(dose)", {"dose": [100000, 200000], "y": [1, 2]})
    assert_close(model.predict({"dose": [2e5]}), [2])


@pytest.mark.parametrize(
    "term",
    [
        *("I(x - mean(x))", "I(x / sd(x))", "I(x > median(x))", "I(x / max(x)):g", "cut(x, 3)", "scale(x)"),
        *("poly(x, 3)", "ns(x, 3)", "bs(x, df = 5)", "as.numeric(factor(g))", "relevel(factor(g), 2)"),
        *("factor(g, labels = c('u', 'v', 'w'))", "I(ordered(g) > 'a')"),
    ],
)
def test_a_prediction_depends_on_its_own_row_alone(term):
    model, new = tc.lm(f"y ~ {term}", DATA), sample_data(6, seed=1).with_columns(pl.col("x") * 3 - 9)
    together = model.predict(new)
    assert together.null_count() == 0
    assert_close([model.predict(new[row]).item() for row in range(6)], together)


def test_context_gives_constants_and_functions():
    context = {"cuts": [3, 6], "shift": 2, "hinge": lambda x, at: np.maximum(x - at, 0)}
    model = tc.lm("y ~ ns(x, knots = cuts) + hinge(z, at = shift - 2)", DATA, context=context)
    want = tc.lm("y ~ ns(x, knots = c(3, 6)) + pmax(z, 0)", DATA).predict(DATA)
    assert_close(model.predict(DATA.with_columns(shift=9)), want)
    with pytest.raises(ValueError, match="that row alone"):
        tc.lm("y ~ centre(x)", DATA, context={"centre": lambda x: x - x.mean()})


def test_python_spellings():
    assert_close(
        *(
            tc.lm(f, DATA).coef.values()
            for f in ("y ~ C(g) + np.log(x) + poly(z, 2, raw=True)", "y ~ g + log(x) + z + I(z**2)")
        )
    )


def test_missing_rows_are_dropped_in_a_fit_and_kept_in_a_prediction():
    with pytest.warns(UserWarning, match=r"log\(z\) is NaN"):
        model = tc.lm("y ~ poly(log(z), 2)", DATA)
        assert model.predict(DATA).is_null().equals(DATA["z"] < 0)
    assert model.nobs == (DATA["z"] > 0).sum()
    assert model.predict(DATA[:0]).len() == 0
    assert model.predict({"z": [None]}).to_list() == [None]


def test_a_removed_column_with_gaps_drops_rows_as_in_r_but_says_so():
    with pytest.warns(UserWarning, match="notes is missing"):
        assert tc.lm("y ~ . - notes", DATA.with_columns(notes=pl.when(pl.col("ill")).then(1))).nobs == DATA["ill"].sum()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("y,dose\n1,1.5\n2,NA\n3,2.5\n", {}, "dose is text but holds numbers.*null_values"),
        ("y;dose\n1;1,5\n2;2,25\n3;4\n", {"separator": ";"}, "dose .*decimal_comma"),
        ("y,dose\n1,1.5 \n2,2 \n3,3\n", {}, "dose .*strip_chars"),
        ('y,dose\n1,"1,200"\n2,$3\n3,4%\n', {}, "dose is text but holds numbers"),
        ("y,dose\nNA,1\n2.5,2\n3,3\n", {}, "y is text but holds numbers"),
        ("y,dose\n1,low\n2,NA\n3,high\n", {}, "dose .*null_values='NA'"),
        ("y,dose\n1,low\n2,low \n3,high\n", {}, "dose .*stray spaces"),
        ("y,dose\n1,2020-01-01\n2,2020-02-01\n3,2021-01-01\n", {}, "dose .*try_parse_dates"),
        ('y,dose\n1,5 Jan 2020\n2,"Feb 11, 2020"\n', {}, "dose is text but holds dates"),
        ("y;dose\n1;2\n", {}, "separator="),
        ("y, dose\n1,2\n", {}, "did you mean ' dose'"),
        ("y,dose\n1,a\n2,a\n", {}, "dose has only one level"),
        ("y,dose\n1,inf\n2,1.0\n", {}, "dose is infinite in row 0"),
        ("y,dose\n1,\n2,\n", {}, "missing in 'dose'"),
        ("y,dose\n" + "".join(f"1,id{i // 2}\n" for i in range(4000)), {}, "dose has 2,000 levels .* ID"),
    ],
    ids=range(15),
)
def test_a_misread_file_names_the_column_and_the_fix(text, options, message):
    with pytest.raises(ValueError, match=message):
        tc.lm("y ~ dose", pl.read_csv(io.StringIO(text), **options))


def test_factor_says_that_levels_are_meant():
    assert list(tc.lm("y ~ factor(code)", {"code": ["01", "NA", "2"], "y": [1, 2, 3]}).coef)[2] == "factor(code)NA"


def test_an_unseen_level_is_an_error_or_null():
    model, new = tc.lm("y ~ g", DATA), {"g": ["a", "zzz"]}
    with pytest.raises(ValueError, match="g has the level 'zzz'"):
        model.predict(new)
    assert model.predict(new, unseen="null").is_null().to_list() == [False, True]


def test_too_many_cells_are_refused_before_they_are_made():
    data = pl.DataFrame({"y": np.zeros(200_000), "id": np.arange(200_000) % 5000})
    with pytest.raises(ValueError, match="500,000,000 design cells"):
        tc.lm("y ~ factor(id):id", data)
    with pytest.raises(ValueError, match="500,000,000 design cells"):
        tc.lm("y ~ ns(id, 2000) + poly(id, 2000, raw = TRUE)", data)


def test_editing_a_context_changes_no_fit():
    data, knots, shifts = sample_data(), np.array([3.0, 6.0]), [1, 2]
    context = {"knots": knots, "shifts": shifts}
    model = tc.lm("y ~ cut(x, c(0, knots, 10)) + I(count %in% shifts)", data, context=context)
    before = model.predict(data)
    knots += 1
    shifts.append(3)
    assert_close(model.predict(data), before)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.c_[x, np.maximum(x - np.median(x), 0) ** 3],
        lambda x: x > x.mean(),
        lambda x: np.minimum(x, np.quantile(x, 0.7)),
        lambda x: np.minimum(-x, np.median(-x)),
    ],
)
@pytest.mark.parametrize("days", [np.arange(10.0), np.arange(10.0)[::-1]])
def test_a_function_that_learns_is_refused_when_the_rows_repeat_a_pattern(function, days):
    with pytest.raises(ValueError, match="that row alone"):
        tc.lm("y ~ f(x)", DATA.with_columns(x=np.tile(days, 6)), context={"f": function})
