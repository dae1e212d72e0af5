"""The names that doctests use."""

import polars as pl
import pytest

import tidycv as tc


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(tc=tc, pl=pl, caret=tc.caret)
