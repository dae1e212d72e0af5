"""Every scheme: disjoint, covering, balanced, groups whole, time forward, and the same rows for the same seed."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from helpers import quiet
from hypothesis import assume, given
from hypothesis import strategies as st

import tidycv as tc

SEEDS = st.integers(0, 10**6)


@st.composite
def frames(draw):
    n, rng = draw(st.integers(24, 200)), np.random.default_rng(draw(SEEDS))
    days = [dt.date(2020, 1, 31) + dt.timedelta(days=int(day)) for day in rng.integers(0, 400, n)]
    return pl.DataFrame(
        {
            "i": np.arange(n),
            "class": rng.choice(["a", "b", "c"], n, p=draw(st.sampled_from([(0.4, 0.3, 0.3), (0.9, 0.06, 0.04)]))),
            "number": rng.normal(size=n),
            "group": rng.permutation(np.r_[np.arange(10), rng.integers(0, draw(st.integers(10, 60)), n - 10)]),
            "half": rng.integers(0, 2, n),
            "day": days,
        }
    )


OPTIONS = st.fixed_dictionaries(
    {
        "strata": st.sampled_from([None, "class", "number"]),
        "group": st.sampled_from([None, "group", ["group", "half"]]),
        "seed": SEEDS,
    }
)


def drawn(scheme, data, *args, **options):
    """The row numbers of a scheme, checked for what all schemes promise."""
    with quiet():
        first, second = (tc.index_pairs(scheme(data, *args, **options)) for _ in range(2))
    assert all(np.array_equal(a, b) for pair in zip(first, second, strict=True) for a, b in zip(*pair, strict=True))
    for train, test in first:
        assert_partition(data, [np.unique(train), test], options.get("group"))
    return first


def assert_partition(data, parts, group=None):
    assert np.array_equal(np.sort(np.concatenate(parts)), np.arange(len(data)))
    if group:
        assert sum(data[part].select(group).n_unique() for part in parts if len(part)) == data.select(group).n_unique()


@given(frames(), st.integers(2, 10), st.integers(1, 2), OPTIONS)
def test_kfold(data, k, repeats, options):
    pairs = drawn(tc.crossv_kfold, data, k, repeats=repeats, **options)
    assert len(pairs) == k * repeats
    for start in range(0, len(pairs), k):
        folds = [test for _, test in pairs[start : start + k]]
        assert_partition(data, folds, options["group"])
        sizes = [len(fold) for fold in folds]
        largest = data.group_by(options["group"]).len()["len"].max() if options["group"] else 1
        assert min(sizes) > 0
        assert np.ptp(sizes) <= largest * (4 if options["strata"] else 1)
        if options["strata"] == "class" and not options["group"]:
            assert all(np.ptp([(data["class"][fold] == label).sum() for fold in folds]) <= 1 for label in "abc")


@given(frames(), st.sampled_from([0.2, 0.5]), OPTIONS)
def test_monte_carlo(data, share, options):
    largest = data.group_by(options["group"]).len()["len"].max() if options["group"] else 0
    for _, test in drawn(tc.crossv_mc, data, 3, share, **options):
        assert abs(len(test) - share * len(data)) <= largest + 4


@given(frames(), OPTIONS)
def test_bootstrap(data, options):
    for train, _ in drawn(tc.bootstrap, data, 2, **options):
        if options["group"]:
            copies = data.with_columns(copies=np.bincount(train, minlength=len(data)))
            assert copies.select(pl.col("copies").n_unique().over(options["group"]).max()).item() == 1
        else:
            assert len(train) == len(data)


@given(frames(), st.sampled_from([None, "group"]))
def test_leave_one_out(data, group):
    pairs = drawn(tc.crossv_loo, data, group=group)
    assert len(pairs) == data[group or "i"].n_unique()
    assert_partition(data, [test for _, test in pairs])


@given(frames(), st.sampled_from([(0.75, 0), (0.5, 0.25), (0.7, 0.3)]), OPTIONS)
def test_initial_split(data, shares, options):
    assume(not options["group"] or data.group_by(options["group"]).len()["len"].max() < len(data) / 8)
    with quiet():
        split, again = (tc.initial_split(data, shares[0], valid=shares[1], **options) for _ in range(2))
    assert split.train.equals(again.train)
    assert_partition(data, [split.train_idx, split.valid_idx, split.test_idx], options["group"])
    assert (split.test is None, split.valid is None) == (sum(shares) == 1, shares[1] == 0)
    if shares == (0.5, 0.25) and not options["group"]:
        assert abs(len(split.valid) - len(data) / 4) <= (4 if options["strata"] else 1)


@given(
    frames(),
    st.sampled_from([(10, 3, 0), (5, 1, 4), ("6mo", "1mo", 0), ("90d", "2w", "1w")]),
    st.integers(0, 3),
    st.booleans(),
)
def test_time_runs_forward(data, sizes, skip, cumulative):
    assume(isinstance(sizes[0], int) or len(data) > 100)  # else every window may have an empty side
    resamples = tc.rolling_origin(data, *sizes[:2], gap=sizes[2], skip=skip, cumulative=cumulative, order_by="day")
    for train, test in resamples.select("train", "test").iter_rows():
        past, future = train.to_polars()["day"], test.to_polars()["day"]
        assert past.max() + dt.timedelta(days=7 * (sizes[2] == "1w")) < future.min()
        assert all(data["day"].is_between(part.min(), part.max()).sum() == len(part) for part in (past, future))
        assert past.min() == data["day"].min() or not cumulative
        if isinstance(sizes[0], int):
            assert future.n_unique() == sizes[1]
            assert data["day"].filter(data["day"].is_between(past.max(), future.min(), "none")).n_unique() == sizes[2]
    split = tc.initial_time_split(data, 0.5, valid=0.25, order_by="day")
    assert_partition(data, [split.train_idx, split.valid_idx, split.test_idx], "day")
    assert split.train["day"].max() < split.valid["day"].min() <= split.valid["day"].max() < split.test["day"].min()


@pytest.mark.parametrize(
    "scheme",
    [
        lambda strap: tc.crossv_kfold(strap, 4, strata="class"),
        lambda strap: tc.crossv_mc(strap, 3),
        lambda strap: tc.crossv_loo(strap),
        lambda strap: tc.bootstrap(strap, 3),
        lambda strap: tc.initial_split(strap, 0.5, valid=0.25),
        lambda strap: tc.rolling_origin(strap, 10, 5),
    ],
)
def test_the_copies_in_a_bootstrap_stay_together(scheme):
    data = pl.DataFrame({"i": range(80), "class": ["a", "b"] * 40})
    assert tc.check_leakage(scheme(tc.bootstrap(data, 1, seed=1)["train"].item()))["n_leaked"].sum() == 0
