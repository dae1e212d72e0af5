import contextlib

import pytest
from helpers import quiet, sample_data
from hypothesis import given, settings
from hypothesis import strategies as st

import tidycv as tc
from tidycv.core.checks import SpecError
from tidycv.formula.evaluate import FUNCTIONS
from tidycv.formula.syntax.parser import parse

DATA = sample_data(24)
LEAVES = [
    *DATA.columns,
    "x",
    "x",
    ".",
    "0",
    "1",
    "2",
    "3L",
    "2.5",
    "1e400",
    "NA",
    "NULL",
    "T",
    "pi",
    "'a'",
    "c()",
    "1:3",
    "c(2, 5)",
]
OPERATORS = ["+", "-", "*", "/", ":", "^", "%in%", "%%", "%/%", ">", "==", "&", "|"]
KEYWORDS = [
    "",
    "",
    "",
    "",
    "degree = ",
    "df = ",
    "knots = ",
    "raw = ",
    "levels = ",
    "labels = ",
    "ref = ",
    "Boundary.knots = ",
]


def _grow(inner):
    arguments = st.lists(st.tuples(st.sampled_from(KEYWORDS), inner).map("".join), max_size=3).map(", ".join)
    return st.one_of(
        st.tuples(inner, st.sampled_from(OPERATORS), inner).map(" ".join),
        st.tuples(st.sampled_from(["-{}", "!{}", "({})", "I({})"]), inner).map(lambda pair: pair[0].format(pair[1])),
        st.tuples(st.sampled_from(sorted(FUNCTIONS)), arguments).map(lambda pair: "{}({})".format(*pair)),
        st.tuples(st.sampled_from(["poly", "ns", "bs", "cut", "factor"]), arguments).map(
            lambda pair: "{}(x, {})".format(*pair)
        ),
    )


EXPRESSIONS = st.recursive(st.sampled_from(LEAVES), _grow, max_leaves=6)
SOUP = st.lists(
    st.sampled_from([*LEAVES, *OPERATORS, *"~(),=`'\"\\#$ \n", "poly(", "::"]) | st.characters(), max_size=12
)


@given(
    SOUP.map("".join),
    EXPRESSIONS,
    st.sampled_from(["y ~ {1}", "y ~ {1}", "{1} ~ x", "y ~ {0}", "{0}"]),
    st.sampled_from([tc.lm, tc.knn]),
)
@settings(max_examples=6 * settings().max_examples)
def test_any_text_gives_a_fit_or_an_error_of_our_own(soup, expression, shape, fitter):
    try:
        with quiet():
            assert len(fitter(shape.format(soup, expression), DATA).predict(DATA, unseen="null")) == len(DATA)
    except ValueError as error:
        trace = error.__traceback__
        while trace.tb_next:
            trace = trace.tb_next
        source = trace.tb_frame.f_code.co_filename
        with open(source, encoding="utf-8") as file:
            assert "tidycv" in source and "raise " in file.readlines()[trace.tb_lineno - 1], error


@given(EXPRESSIONS)
def test_printed_text_reads_back_the_same(expression):
    with contextlib.suppress(SpecError):
        node = parse(f"~ {expression}")[1]
        assert [part.text for part in parse(f"~ {node.text}")[1].walk()] == [part.text for part in node.walk()]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ poly(x, 2", r"expected ',' or '\)'"),
        ("y ~ x z", "backticks"),
        ("y ~ x +", "formula ends"),
        ("y = x", "'~'"),
        ("~ x", "no response"),
        ("y ~ data$x", "column alone"),
        ("y ~ `x", "never closed"),
        ("y ~ x \u2212 z", "retype"),
        ("y ~ X", "did you mean 'x'"),
        ("y ~ polly(x)", "did you mean 'poly'"),
        ("y ~ poly(x, dgree = 2)", "dgree"),
        ("y ~ x + (1 | g)", "random effect"),
        ("y ~ 2 * x", r"I\(\)"),
        ("y ~ x^-1", r"I\(x\^-1\)"),
        ("y ~ x:y", "predict itself"),
        ("y ~ x:offset(z)", "interaction"),
        ("y ~ log(g)", "needs numbers"),
        ("y ~ I(x * c(1, 2))", "constant"),
        ("y ~ os::system('ls')", "splines::"),
        ("y ~ __import__('os')", "not a function"),
        ("y ~ x" + " + x" * 25_000, "100,000"),
        ("y ~ " + "(" * 101 + "x" + ")" * 101, "nesting of 100"),
        ("y ~ I(" + "-" * 5000 + "x)", "nesting"),
        ("y ~ (" + " + ".join(f"I(x + {i})" for i in range(40)) + ")^9", "10,000"),
        ("y ~ poly(x, 1e9, raw = TRUE)", "10,000"),
        ("y ~ ns(x, 1e9)", "10,000"),
        ("y ~ poly(x, 200, raw = TRUE):poly(z, 200, raw = TRUE)", "10,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_formula_names_its_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        tc.lm(formula, DATA)


def test_the_limits_themselves_are_allowed():
    assert len(tc.lm("y ~ " + "I(" * 100 + "x" + ")" * 100, DATA).coef) == 2
    assert len(tc.lm("y ~ x" + " + x" * 24_000, DATA).coef) == 2
