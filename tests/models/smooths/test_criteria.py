import numpy as np
import pytest
from helpers import assert_close, sample_data
from hypothesis import given, settings
from hypothesis import strategies as st

import tidycv as tc
from tidycv.models.smooths import search, solving


def criterion_of(monkeypatch, *arguments, **options):
    """The criterion of a fit, its first fit, and what the search found."""
    seen = []
    monkeypatch.setattr(
        solving, "minimize", lambda *given: seen.append((*given, search.minimize(*given))) or seen[0][2]
    )
    tc.gam(*arguments, **options)
    return seen[0]


@pytest.mark.parametrize("method", ["GCV.Cp", "REML"])
@pytest.mark.parametrize(
    ("response", "family", "link"),
    [("y", "gaussian", None), ("y", "gaussian", "log"), ("ill", "binomial", "probit"), ("count", "poisson", None)],
)
def test_the_derivatives_are_those_of_the_value(response, family, link, method, monkeypatch):
    formula = f"{response} ~ s(x, k = 5) + te(z, w, k = 3)"
    criterion, fit, _ = criterion_of(monkeypatch, formula, sample_data(90), family=family, link=link, method=method)
    gradient, hessian = criterion.derivatives(fit)
    for at, step in enumerate(1e-3 * np.eye(3)):
        below, above = (criterion.problem.fit(fit.rho + side * step, fit) for side in (-1, 1))
        assert (criterion.value(above) - criterion.value(below)) / 2e-3 == pytest.approx(gradient[at], rel=1e-3)
        slopes = (criterion.derivatives(above)[0] - criterion.derivatives(below)[0]) / 2e-3
        assert_close(slopes / np.abs(hessian).max(), hessian[at] / np.abs(hessian).max(), 1e-3)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from(["GCV.Cp", "REML"]))
def test_no_smoothness_nearby_is_better(seed, method):
    rng = np.random.default_rng(seed)
    x, z = rng.lognormal(size=(2, 60))
    with pytest.MonkeyPatch.context() as patch:
        rows = {"x": x, "z": z, "y": np.sin(x) + rng.standard_t(3, 60)}
        criterion, _, found = criterion_of(patch, "y ~ s(x) + s(z, bs = 'cr')", rows, method=method)
    for step in rng.normal(0, 0.05, (8, 2)):
        assert criterion.value(criterion.problem.fit(found.fit.rho + step)) > found.value - 1e-5


def test_the_search_leaves_a_valley_for_a_lower_one(monkeypatch):
    rng = np.random.default_rng(1)
    x = rng.random(60)
    criterion, first, found = criterion_of(monkeypatch, "y ~ s(x)", {"x": x, "y": x + rng.normal(size=60)})
    assert found.value < 0.999 * search._descend(criterion, first).value
    every = [criterion.value(criterion.problem.fit(first.rho + shift)) for shift in np.arange(-10, 15, 0.25)]
    assert found.value < min(every) + 1e-6
