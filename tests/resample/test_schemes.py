import datetime as dt
import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest
from helpers import sample_data

import tidycv as tc

DATA = sample_data()
HOLES = DATA.with_columns(pl.when(pl.int_range(60) != 4).then(pl.col("g", "x")).name.keep())
DAYS = pl.DataFrame({"day": pl.date_range(dt.date(2020, 1, 1), dt.date(2021, 12, 31), eager=True)})


def test_a_resamples_frame_has_its_columns():
    folds = tc.crossv_kfold(DATA, 10, repeats=2, seed=1)
    assert folds.schema == {"id": pl.String, "repeat": pl.Int64, "train": pl.Object, "test": pl.Object}
    assert folds.select("id", "repeat").row(10) == ("Repeat2.Fold01", 2)
    cell = folds["test"][0]
    assert cell.to_polars().equals(DATA[cell.idx])
    cell.idx[:] = 0
    assert len(set(cell.idx)) == 6


def test_cells_pickle():
    for cell in tc.bootstrap(DATA, 1, seed=1).row(0)[2:]:
        assert np.array_equal(pickle.loads(pickle.dumps(cell)).idx, cell.idx)


@pytest.mark.parametrize("scheme", [tc.crossv_loo, lambda data: tc.rolling_origin(data, 10)])
def test_thousands_of_resamples_share_their_rows(scheme):
    tracemalloc.start()
    resamples = scheme(pl.DataFrame({"i": np.arange(5000)}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * resamples.height  # a row list per resample would take 20,000 bytes or more


def test_rare_classes_stay_balanced_and_none_is_lost():
    data = pl.DataFrame({"kind": [f"k{row // 3}" for row in range(300)]})
    assert {len(cell) for cell in tc.crossv_kfold(data, 10, strata="kind", seed=1)["test"]} == {30}
    assert len(tc.initial_split(data, 0.5, strata="kind", seed=1).train) == 150


def test_groups_of_distinct_sizes_meet_new_partners_in_each_repeat():
    data = pl.DataFrame({"group": np.repeat(np.arange(30), np.arange(1, 31))})
    folds = [frozenset(cell.idx) for cell in tc.crossv_kfold(data, 3, repeats=2, group="group", seed=1)["test"]]
    assert len(set(folds)) == 6


def test_groups_do_not_depend_on_how_the_column_is_stored():
    data = DATA.with_columns(site=pl.format("s{}", pl.col("x").round()))
    kinds = (data, data.with_columns(pl.col("site").cast(pl.Categorical)), data.to_pandas())
    assert len({tuple(tc.crossv_kfold(d, 3, group="site", seed=1)["test"][0].idx) for d in kinds}) == 1


def test_manual_folds_come_in_label_order():
    assert tc.crossv_manual({"x": range(4)}, [10, 2, 2, 1])["id"].to_list() == ["1", "2", "10"]
    assert tc.crossv_manual({"f": ["b", "C", "a"]}, "f")["id"].to_list() == ["a", "b", "C"]
    pairs = tc.index_pairs(tc.crossv_manual(DATA, ((np.arange(60) < n, [59]) for n in (5, 9))))
    assert [len(train) for train, _ in pairs] == [5, 9]


def test_durations_follow_the_calendar_and_fill_the_last_window():
    tests = [cell.to_polars()["day"] for cell in tc.rolling_origin(DAYS, "1y", "3mo", order_by="day")["test"]]
    assert [(str(days.min()), len(days)) for days in tests] == [
        ("2021-01-01", 90),
        ("2021-04-01", 91),
        ("2021-07-01", 92),
        ("2021-10-01", 92),
    ]
    zoned = DAYS.with_columns(pl.col("day").cast(pl.Datetime("ns")).dt.replace_time_zone("Europe/Rome"))
    assert {len(cell) for cell in tc.rolling_origin(zoned, "1y", dt.timedelta(days=7), order_by="day")["test"]} == {7}


def test_a_hole_in_the_series_does_not_let_a_short_last_window_in():
    holed = pl.concat([DAYS[:100], DAYS[160:370]])
    assert [len(cell) for cell in tc.rolling_origin(holed, "10mo", "1mo", order_by="day")["test"]] == [30, 31]


def test_a_validation_set_counts_in_the_data_that_was_split():
    split = tc.manual_split(DATA, range(30), valid=[50, 40])
    assert tc.validation_set(split)["test"][0].idx.tolist() == [50, 40]
    assert tc.check_leakage(split, by="g")["id"].to_list() == ["Validation", "Test"]


def test_duplicate_diamonds_are_found_and_groups_cure_them():
    data, same = tc.datasets.diamonds(), ["price", "carat", "color", "cut", "clarity"]
    assert tc.check_leakage(tc.crossv_kfold(data, seed=1), by=same)["share"].min() > 0.3
    assert tc.check_leakage(tc.crossv_kfold(data, group=same, seed=1), by=same)["n_leaked"].sum() == 0


def test_too_few_rows_for_numeric_strata_warns():
    with pytest.warns(UserWarning, match="too few"):
        tc.crossv_kfold(DATA[:30], strata="y")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.crossv_kfold(DATA, 61), "k=61 is more than the 60 rows"),
        (lambda: tc.crossv_kfold(DATA, 4, group="g"), "3 groups"),
        (lambda: tc.crossv_kfold(DATA, 1), "k=1"),
        (lambda: tc.crossv_kfold(DATA, "5"), "k must be"),
        (lambda: tc.crossv_kfold(DATA, strata="G"), "did you mean 'g'"),
        (lambda: tc.crossv_kfold(DATA[:0]), "empty"),
        (lambda: tc.crossv_kfold(tc.initial_split(DATA)), r"\.train"),
        (lambda: tc.crossv_kfold(HOLES, 2, group="g"), "'g' has 1 missing .* row 4"),
        (lambda: tc.crossv_kfold(HOLES.fill_null("NA"), 2, group="g"), "null_values='NA'"),
        (lambda: tc.crossv_kfold(HOLES.fill_null("a "), 2, group="g"), "stray spaces"),
        (lambda: tc.crossv_kfold(DATA.cast({"y": pl.String}), strata="y"), "'y' is text but holds numbers"),
        (lambda: tc.crossv_manual(HOLES, "g"), "missing"),
        (lambda: tc.crossv_manual(DATA, [1, 2]), "2 labels for 60 rows"),
        (lambda: tc.crossv_manual(DATA, [1] * 60), "one label"),
        (lambda: tc.crossv_manual(DATA, [([0, 1], [1])]), "overlap: row 1"),
        (lambda: tc.crossv_manual(DATA, [([0], [1, 1])]), "more than once"),
        (lambda: tc.crossv_manual(DATA, [([0], [60])]), "out of range"),
        (lambda: tc.crossv_manual(DATA, [([-1], [3])]), "out of range"),
        (lambda: tc.crossv_manual(DATA, [[0, 1], [2, 3]]), "pair"),
        (lambda: tc.crossv_mc(DATA, 2, 20), "test=20"),
        (lambda: tc.crossv_mc(DATA[:3], 2, 0.9), "empty"),
        (lambda: tc.initial_split(DATA, 0.8, valid=0.3), "more than 1"),
        (lambda: tc.initial_split(DATA, 0.001), "train part"),
        (lambda: tc.resample_partition(DATA, {"a": 1}), "two or more"),
        (lambda: tc.resample_partition(DATA, {"a": 0.001, "b": 0.999}), "'a' empty"),
        (lambda: tc.manual_split(DATA, [0, 1], [1]), "overlap"),
        (lambda: tc.validation_set(tc.initial_split(DATA)), "valid="),
        (lambda: tc.rolling_origin(DATA, 60), "longer than the data"),
        (lambda: tc.rolling_origin(DAYS, "2y", "1mo", order_by="day"), "longer than the data"),
        (lambda: tc.rolling_origin(DAYS, "1y", 3, order_by="day"), "assess=3 is not a duration"),
        (lambda: tc.rolling_origin(DAYS, "1y", "1m", order_by="day"), "a month is 'mo'"),
        (lambda: tc.rolling_origin(DAYS.cast(pl.Datetime), "1y", "1s", order_by="day"), "windows"),
        (lambda: tc.rolling_origin(DATA, "1y", "1mo"), "order_by"),
        (lambda: tc.rolling_origin(DATA, 5, order_by="g"), "to_date"),
        (lambda: tc.initial_time_split(HOLES, order_by="x"), "missing"),
        (lambda: tc.permute(DATA, 2, "nope"), "nope"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
