"""Saved results frames."""

import io
import zipfile

import numpy as np
import polars as pl
import pytest
from fixtures.record_saved import data, folds, search
from helpers import quiet, sample_data
from polars.testing import assert_frame_equal
from sklearn.ensemble import RandomForestRegressor

import tidycv as tc


def on(resamples, **options):
    return tc.map_models(resamples, tc.lm, "y ~ poly(x, d)", grid={"d": [1, 2]}, **options)


RESULTS = {
    "folds": lambda: on(folds(data()), include_train=True, weights="w"),
    "filtered": lambda: on(folds(data())).filter(pl.col("d") == 2).reverse(),
    "bootstrap": lambda: on(tc.bootstrap(data(), 3, seed=1)),
    "leave_one_out": lambda: on(tc.crossv_loo(data()[:9])),
    "windows": lambda: on(tc.rolling_origin(data(), initial=60, assess=10, skip=4)),
    "by": lambda: tc.fit_with(data(), tc.lm, "y ~ x", by="g"),
    "failed": lambda: tc.map_models(folds(data()), tc.lm, ["y ~ x", "y ~ poly(count, 40)"]),
    "two_data_sets": lambda: pl.concat(
        [on(folds(data())), on(folds(data()[:30])).with_columns(pl.col("candidate", "id") + "'")]
    ),
    "without_models": lambda: on(folds(data())).drop("model"),
}


@pytest.mark.parametrize("name", RESULTS)
def test_results_come_back_whole(name, reloaded):
    with quiet():
        results = RESULTS[name]()
        back = reloaded(results)
        reports = [lambda frame: tc.collect_metrics(frame, tc.rmse.weighted("w")), tc.collect_predictions]
        for report in reports + [tc.tidy, tc.glance] * ("model" in results.columns):
            assert_frame_equal(report(back), report(results))
    assert back.schema == results.schema
    for got, want in zip([*back["train"], *back["test"]], [*results["train"], *results["test"]], strict=True):
        assert got.to_polars().equals(want.to_polars())


def test_a_loaded_search_ranks_and_keeps_its_threshold(reloaded):
    split = tc.initial_split(data(), seed=1)
    with pytest.warns(UserWarning, match="hold test rows"):
        got, want = (tc.last_fit(split, tc.select_best(own, tc.accuracy)) for own in (reloaded(search()), search()))
    assert_frame_equal(tc.collect_predictions(got), tc.collect_predictions(want))
    assert reloaded(got["model"][0]).threshold == want["threshold"][0]


def test_a_rebuilt_model_is_the_one_that_was_scored(reloaded):
    forest = tc.estimator(RandomForestRegressor(2))
    back = reloaded(tc.map_models(folds(data()), forest, "y ~ x"), trust=True)
    assert back["model"][0].predict(back["test"][0]).equals(back["predictions"][0].struct["pred"])


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_data_and_each_resample_are_stored_once(path):
    tc.save(pl.concat([on(folds(data().clone())) for _ in range(3)]), path)
    stored = members(path)
    tables = [pl.read_parquet(content) for name, content in stored.items() if name.endswith("parquet")]
    assert sum("shop" in table.columns for table in tables) == 1
    assert max(np.load(io.BytesIO(own)).size for name, own in stored.items() if name.endswith("npy")) == len(data())


def test_growing_windows_take_linear_room(path):
    tc.save(tc.rolling_origin(sample_data(2000)[["x"]], initial=10, assess=1), path)
    assert path.stat().st_size < 100_000


def test_a_table_keeps_its_types_with_or_without_trust(reloaded):
    dtypes = [pl.UInt8, pl.Float32, pl.Boolean, pl.String, pl.Decimal(5, 2), pl.Date, pl.Datetime("ms", "Asia/Tokyo")]
    frame = pl.DataFrame([pl.Series(str(dtype), [1, None, 0]).cast(dtype) for dtype in dtypes])
    frame = frame.with_columns(category=pl.col("String").cast(pl.Categorical), none=pl.lit(None, pl.String))
    for own in (frame, frame.clear()):
        assert_frame_equal(reloaded(own), own)
        assert_frame_equal(reloaded(own, trust=True), own)
    wide = pl.DataFrame({"id": [2**100]}, {"id": pl.Int128})
    assert reloaded(wide, trust=True).equals(wide)
    with pytest.raises(ValueError, match=r"unusual type.*trust=True"):
        reloaded(wide)


def test_a_frame_keeps_its_names_types_and_other_objects(reloaded):
    columns = {"^a$": [1, 2], "*": pl.Series(["b", "a"], dtype=pl.Enum(["z", "b", "a"])), "": [None, None]}
    frame = pl.DataFrame(columns | {"mixed": pl.Series([1, (0.5, "a")], dtype=pl.Object)})
    back = reloaded(frame)
    assert back.schema == frame.schema and back.rows() == frame.rows()
    assert reloaded(on(folds(data())).clear()).shape == (0, 12)
