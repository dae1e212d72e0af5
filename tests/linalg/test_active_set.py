import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tidycv.linalg.active_set import ActiveSet, Shrinkage


@given(seed=st.integers(0, 10**6), penalty=st.sampled_from([0.3, 0.03, 0.001]))
def test_the_minimum_is_optimal_and_the_same_from_any_start(seed, penalty):
    rng = np.random.default_rng(seed)
    x, y = 1.0 * (rng.random((6, 20)) < 0.4), rng.normal(size=6)
    x[0, ~x.any(axis=0)] = 1
    shrinkage = Shrinkage(lasso=np.ones(20), ridge=np.zeros(20))
    cold, warm = (
        ActiveSet(x.T @ x, shrinkage, start).minimize(x.T @ y, penalty) for start in (np.zeros(20), rng.normal(size=20))
    )
    slope = x.T @ (y - x @ cold)
    assert np.abs(slope).max() <= penalty + 1e-9
    np.testing.assert_allclose(slope[cold != 0], penalty * np.sign(cold[cold != 0]), atol=1e-9)
    np.testing.assert_allclose(warm, cold, atol=1e-8)
