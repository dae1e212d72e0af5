import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidycv.linalg.batches import Batch
from tidycv.linalg.newton import maximize
from tidycv.models.regression.families import Family

LINES = np.arange(3)


def batch_of(family, seed):
    """Three bootstrap samples of a polynomial design, whose tails have much leverage."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=600)
    columns = np.linalg.qr(np.vander(x, 8, increasing=True))[0].T * np.sqrt(len(x))
    y = rng.gamma(4, np.exp(np.sin(x)) / 4)
    return Batch(family, columns, y if family.positive else np.ceil(3 * y), rng.poisson(1, (3, len(x))) + 0.5)


def test_a_corrected_hessian_is_the_textbook_bfgs_update():
    batch, beta = batch_of(Family("Gamma", "log"), 0), np.zeros((3, 8))
    batch.refresh(LINES, beta)
    hessians, before = batch.hessian(LINES, beta), batch.gradient(LINES, beta)
    steps = batch.solve(LINES, before)
    falls = before - batch.gradient(LINES, beta + steps)
    batch.correct(LINES, steps, before, before - falls)
    for root, hessian, step, fall in zip(batch.roots, hessians, steps, falls, strict=True):
        pull = hessian @ step
        want = hessian - np.outer(pull, pull) / (step @ pull) + np.outer(fall, fall) / (step @ fall)
        np.testing.assert_allclose(root @ root.T @ want, np.eye(8), atol=1e-10)


@pytest.mark.parametrize("family", [Family("Gamma", "log"), Family("poisson", "log")])
@given(seed=st.integers(0, 10**6))
def test_a_full_newton_step_from_the_answer_moves_no_row(family, seed):
    batch = batch_of(family, seed)
    found = maximize(batch, np.zeros((3, 8)))
    assert found.converged.all()
    for beta, weights in zip(found.beta, batch.weights, strict=True):
        x, y, mu = batch.columns, batch.y[0], np.exp(beta @ batch.columns)
        score, curvature = (y / mu - 1, y / mu) if family.positive else (y - mu, mu)
        step = np.linalg.solve(x * (weights * curvature) @ x.T, x @ (weights * score))
        assert np.abs(step @ x).max() < 2e-7
