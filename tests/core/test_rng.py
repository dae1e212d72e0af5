import pickle

import numpy as np
import pytest
from helpers import cases, checksum
from hypothesis import given
from hypothesis import strategies as st

import tidycv as tc


@cases("draws")
def test_the_stream_is_rs_and_continues(case):
    rng = tc.Rng(case["seed"], case["kind"])
    assert checksum(rng.sample(case["n"], case["size"], replace=case["replace"])) == case["sum"]
    assert (rng.runif(1, 2, 5)[0], rng.rnorm(1, 1, 3)[0]) == pytest.approx((case["runif"], case["rnorm"]), rel=1e-9)


@given(st.integers(-(10**6), 10**6), st.integers(401, 70_000))
def test_a_shuffle_is_a_permutation_that_starts_like_a_short_sample(seed, n):
    shuffled = tc.Rng(seed).sample(n)
    assert np.array_equal(np.sort(shuffled), np.arange(n))
    assert np.array_equal(shuffled[:400], tc.Rng(seed).sample(n, 400))


@given(st.integers(0, 10**6), st.integers(2, 3000))
def test_the_array_code_is_the_plain_algorithm(seed, n):
    words, pool, want = iter(tc.Rng(seed).runif(4 * n + 100) * 65536), list(range(n)), []
    while pool:
        if (pick := int(next(words)) % (1 << (len(pool) - 1).bit_length())) < len(pool):
            want.append(pool[pick])
            pool[pick] = pool[-1]
            pool.pop()
    assert tc.Rng(seed).sample(n).tolist() == want


def test_a_copy_continues_the_same_stream():
    rng = tc.Rng(1)
    rng.sample(10)
    assert pickle.loads(pickle.dumps(rng)).runif(3).tolist() == rng.runif(3).tolist()


def test_no_seed_is_fresh_entropy():
    assert tc.Rng().runif(4).tolist() != tc.Rng().runif(4).tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.Rng(1.5), "seed=1.5"),
        (lambda: tc.Rng(2**31), "too large"),
        (lambda: tc.Rng(np.random.default_rng()), "seed must be"),
        (lambda: tc.Rng(1, "old"), "sample_kind"),
        (lambda: tc.Rng(1).sample(3, 4), "replace=True"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
