import numpy as np
import pytest

from tidycv.core.levels import Factor


@pytest.mark.parametrize("count", [9, 5000])
def test_a_few_rows_of_a_factor_keep_their_labels(count):
    factor = Factor(np.array([7, -1, 2, 7, 0]), tuple(f"p{code}" for code in range(count)))
    taken = factor.take(np.arange(4))
    assert (taken.codes.tolist(), taken.levels) == ([1, -1, 0, 1], ("p2", "p7"))
    assert factor.used() == ("p0", "p2", "p7")
    assert factor.recode(["p7", "p0"]).codes.tolist() == [0, -1, -1, 0, 1]
