import pytest

from tidycv.formula.syntax.marginality import addable, droppable, named_terms
from tidycv.formula.syntax.terms import terms_of


def terms(right):
    return named_terms(terms_of(f"y ~ {right}", []))


@pytest.mark.parametrize(
    ("model", "lower", "expected"),
    [("a * b + c", "1", "c + a:b"), ("a * b + c", "c", "b:a"), ("a + a:b:c", "1", "a:b:c"), ("1", "1", "1")],
)
def test_a_term_inside_an_interaction_stays(model, lower, expected):
    assert droppable(terms(model), terms(lower)) == terms(expected)


@pytest.mark.parametrize(
    ("model", "upper", "expected"),
    [("a", "a * b + c", "b + c"), ("b + a", "a * b + c", "c + a:b"), ("1", "a:b", "a:b"), ("b:a", "a:b", "1")],
)
def test_an_interaction_waits_for_its_parts(model, upper, expected):
    assert addable(terms(model), terms(upper)) == terms(expected)
