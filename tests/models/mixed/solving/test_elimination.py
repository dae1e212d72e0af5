"""The elimination against dense algebra, and the gradients against differences, under every kind of layout."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag

from tidycv.models.mixed.solving.elimination import Elimination
from tidycv.models.mixed.solving.gaussian import Gaussian
from tidycv.models.mixed.solving.laplace import Laplace
from tidycv.models.mixed.solving.layout import Layout, RandomDesign
from tidycv.models.regression.families import Family

# The codes of each factor, from those of a subject and a random number, and the numbers of chained and crossed blocks.
LAYOUTS = {
    "one": (lambda s, r: [s], 1, 0),
    "nested": (lambda s, r: [s, s // 3, s // 12], 3, 0),
    "crossed": (lambda s, r: [s, r % 7, r % 5], 1, 2),
    "both": (lambda s, r: [s, s // 3, s // 12, r % 4], 3, 1),
    "slots": (lambda s, r: [3 * s + r % 3, 2 * s + r % 2, s, r % 5], 2, 1),
    "sparse": (lambda s, r: [4 * s + r % 4, s, r % 131], None, None),
}


def designs_of(name, rng, n=500):
    designs = []
    for codes in LAYOUTS[name][0](rng.integers(60, size=n), rng.integers(10**6, size=n)):
        levels, codes = np.unique(codes, return_inverse=True)
        k = rng.integers(1, 3)
        designs.append(RandomDesign("g", codes, len(levels), rng.normal(size=(k, n)), np.sort(rng.integers(2, size=k))))
    return sorted(designs, key=lambda design: -design.levels)


@pytest.mark.parametrize("name", LAYOUTS)
@settings(max_examples=2)
@given(seed=st.integers(0, 10**6))
def test_the_elimination_is_the_dense_algebra(name, seed):
    rng = np.random.default_rng(seed)
    designs, weights = designs_of(name, rng), rng.uniform(0.1, 3, 500)
    roots = [np.tril(rng.normal(size=(len(design.columns),) * 2)) for design in designs]
    roots[0][-1, -1] = 0
    layout = Layout(designs)
    assert name == "sparse" or (len(layout.chain), len(layout.crossed)) == LAYOUTS[name][1:]
    found = Elimination(layout, layout.products(weights), block_diag(*roots))

    parts = [(root.T @ one.columns) for root, one in zip(roots, designs, strict=True)]
    zsz = sum(part.T @ part * (one.codes[:, None] == one.codes) for part, one in zip(parts, designs, strict=True))
    inflated = np.eye(500) + zsz * weights
    posterior, y = np.linalg.solve(inflated, zsz), rng.normal(size=500)
    effects, left = found.solve(layout.sums(weights * y)[None])
    assert found.log_determinant == pytest.approx(np.linalg.slogdet(inflated)[1])
    np.testing.assert_allclose(layout.on_rows(effects[0]), posterior @ (weights * y), atol=1e-9)
    np.testing.assert_allclose(left[0], layout.sums(weights * (y - posterior @ (weights * y))), atol=1e-8)
    np.testing.assert_allclose(layout.row_variances(found.curvature.where_products), posterior.diagonal(), atol=1e-9)


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("kind", ["reml", "ml", "binomial logit", "binomial cauchit", "poisson log"])
def test_the_gradient_is_that_of_the_deviance(name, kind):
    rng = np.random.default_rng(1)
    designs, weights, basis = designs_of(name, rng), rng.uniform(0.5, 2, 500), rng.normal(size=(2, 500))
    y = rng.integers(2, size=500) * 1.0
    if " " in kind:
        criterion = Laplace(designs, basis, Family(*kind.split()), y, weights, np.zeros(500))
    else:
        criterion = Gaussian(designs, np.vstack([basis, y]), weights, 0, reml=kind == "reml")
    at, direction = rng.normal(size=(2, criterion.count + len(criterion.start))) / 5
    rise = criterion.at(at + 1e-3 * direction).deviance - criterion.at(at - 1e-3 * direction).deviance
    assert criterion.gradient(criterion.at(at)) @ direction == pytest.approx(rise / 2e-3, rel=1e-4)
