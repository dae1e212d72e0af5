import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from tidycv.core.running.threads import thread_map
from tidycv.linalg.qr import inner_products


@given(st.integers(0, 30), st.integers(0, 30), st.sampled_from([0, 7, 2001, 30_011]))
@example(0, 0, 30_011)
def test_inner_products_lose_no_row_between_their_parts(left, right, n):
    columns = np.random.default_rng(n).integers(-9, 9, (60, n + 5)).astype(float)
    a, b = columns[:left, 5:], columns[30 : 30 + right, :n]
    [found] = thread_map(lambda left: inner_products(left, b), [a], work=np.inf)
    assert np.array_equal(found, np.einsum("in,jn->ij", a, b))
