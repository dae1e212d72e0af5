"""Every cell knows how it was drawn."""

import pickle

import numpy as np
import polars as pl
import pytest
from helpers import sample_data

import tidycv as tc

DATA = sample_data().with_columns(day=pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(60)))
DRAWS = tc.Rng(1).sample(60, 600, replace=True).reshape(10, 60)
UPSAMPLED = [(np.resize(train, 60), test) for train, test in tc.index_pairs(tc.crossv_kfold(DATA, 3, seed=1))]

SCHEMES = [
    (tc.crossv_kfold(DATA, 3, group="g"), tc.Scheme("folds", ("g",)), "Fold1"),
    (tc.crossv_mc(DATA, 2, group=["g", "ill"]), tc.Scheme("folds", ("g", "ill")), "Resample1"),
    (tc.crossv_loo(DATA), tc.Scheme(), "Row01"),
    (tc.bootstrap(DATA, 2), tc.Scheme("bootstrap"), "Bootstrap1"),
    (tc.rolling_origin(DATA, 55), tc.Scheme("windows"), "Slice1"),
    (tc.sliding_period(DATA, "day", "month"), tc.Scheme("windows", order_by="day"), "Slice1"),
    (tc.validation_set(tc.initial_split(DATA, 0.5, valid=0.2, group="x")), tc.Scheme("folds", ("x",)), "Validation"),
    (
        tc.validation_set(tc.initial_time_split(DATA, valid=0.1, order_by="x")),
        tc.Scheme("windows", (), "x"),
        "Validation",
    ),
    (
        tc.crossv_manual(DATA, [(rows, np.setdiff1d(range(60), rows)) for rows in DRAWS]),
        tc.Scheme("bootstrap"),
        "Bootstrap01",
    ),
    (tc.crossv_manual(DATA, [(range(end), [end]) for end in (30, 40)]), tc.Scheme("windows"), "Slice1"),
    (tc.crossv_manual(DATA, UPSAMPLED), tc.Scheme(), "Fold1"),
    (tc.caret.train("y ~ x", DATA, seed=1).resamples, tc.Scheme("bootstrap"), "Bootstrap01"),
]


@pytest.mark.parametrize(("resamples", "scheme", "first_id"), SCHEMES)
def test_cells_keep_their_scheme_in_pickles_and_files(resamples, scheme, first_id, tmp_path):
    assert resamples["id"][0] == first_id
    tc.save(resamples, tmp_path / "file")
    for frame in (resamples, tc.load(tmp_path / "file")):
        cells = [*frame["train"], *frame["test"]]
        assert {cell.scheme for cell in [*cells, pickle.loads(pickle.dumps(cells[-1]))]} == {scheme}


def test_a_file_keeps_several_schemes_apart(tmp_path):
    mixed = pl.concat([tc.bootstrap(DATA, 2), tc.rolling_origin(DATA, 58), tc.bootstrap(DATA, 1)])
    tc.save(mixed, tmp_path / "file")
    assert [cell.scheme for cell in tc.load(tmp_path / "file")["test"]] == [cell.scheme for cell in mixed["test"]]


def test_a_left_out_group_gives_its_name():
    data = {"site": [None, 308, 7, 308, 7], "arm": [None, "b", "a", "b", "b"]}
    assert tc.crossv_loo(data, group="site")["id"].to_list() == ["308", "7"]
    assert tc.crossv_loo(data, group=["site", "arm"])["id"].to_list() == ["308, b", "7, a", "7, b"]
