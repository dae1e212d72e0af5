import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tidycv.linalg import pivoting
from tidycv.linalg.active_set import ActiveSet, Shrinkage
from tidycv.linalg.pivoting import ActiveSets

PENALTIES = [3, 1, 0.9, 0.1, 0.001]
EVERY = np.arange(5)


def path(x, y, shrinkage):
    solvers = ActiveSets([shrinkage] * len(x))
    solvers.renew(EVERY, x @ x.swapaxes(1, 2), np.zeros(x.shape[:2]))
    return [solvers.minimize(EVERY, np.einsum("fpn,fn->fp", x, y), penalty) for penalty in PENALTIES]


@given(seed=st.integers(0, 10**6), rows=st.sampled_from([6, 14, 60]), ridge=st.sampled_from([0, 0.5]))
def test_each_minimum_is_optimal_and_is_the_one_that_a_single_search_picks(seed, rows, ridge):
    rng = np.random.default_rng(seed)
    x = 1.0 * (rng.random((5, 12, rows)) < 0.4)  # with few rows, many columns tie
    x[:, :, 0] = 1
    y = rng.normal(size=(5, rows))
    is_penalized = 1.0 * (np.arange(12) > 0)
    shrinkage = Shrinkage(is_penalized, ridge * is_penalized)
    for penalty, betas in zip(PENALTIES, path(x, y, shrinkage), strict=True):
        for own_x, own_y, beta in zip(x, y, betas, strict=True):
            slope = own_x @ (own_y - beta @ own_x) - penalty * shrinkage.ridge * beta
            assert (np.abs(slope) <= penalty * is_penalized + 1e-8).all()
            np.testing.assert_allclose((slope - penalty * is_penalized * np.sign(beta))[beta != 0], 0, atol=1e-8)
            alone = ActiveSet(own_x @ own_x.T, shrinkage, np.zeros(12)).minimize(own_x @ own_y, penalty)
            np.testing.assert_allclose(beta, alone, atol=1e-5)  # other minima lie far off


def test_ordinary_problems_need_no_single_search(monkeypatch):
    monkeypatch.delattr(pivoting, "ActiveSet")
    rng = np.random.default_rng(0)
    betas = path(rng.normal(size=(5, 12, 60)), rng.normal(size=(5, 60)), Shrinkage(np.ones(12), np.zeros(12)))
    assert np.count_nonzero(betas[0]) < np.count_nonzero(betas[-1]) == 60
