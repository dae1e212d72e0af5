import numpy as np
import pytest

from tidycv.linalg import subsets
from tidycv.linalg.subsets import by_branch_and_bound, by_enumeration


@pytest.mark.parametrize("batch", [2**17, 500])
def test_branch_and_bound_finds_what_enumeration_finds_and_both_report_all_their_work(batch, monkeypatch):
    monkeypatch.setattr(subsets, "_BATCH", batch)
    rng = np.random.default_rng(0)
    columns, y = rng.normal(size=(3, 12, 12)) + rng.normal(size=(3, 1, 12)), rng.normal(size=(3, 12))
    columns, y = (values / np.linalg.norm(values, axis=-1, keepdims=True) for values in (columns, y))
    shares = []
    found = by_branch_and_bound(columns, y, [2, 5, 6, 11], shares.append)
    assert sum(shares) == pytest.approx(1)
    for size, stack in found.items():
        for problem, flags in enumerate(stack):
            shares.clear()
            assert flags.tolist() == by_enumeration(columns[problem], y[problem], size, shares.append).tolist()
            assert sum(shares) == pytest.approx(1)
