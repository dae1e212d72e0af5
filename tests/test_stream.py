"""A stream gives what the same rows give in memory."""

import os
import warnings
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from helpers import sample_data
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from statsmodels.genmod.families import NegativeBinomial

import tidycv as tc
from tidycv.stream import source, survey

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N = 900


def table():
    """Sorted, with gaps, a first batch without `z`, and levels that only one fold or one batch has."""
    rng, row = np.random.default_rng(1), np.arange(N)
    x, fold, hits = np.sort(rng.uniform(1, 10, N)), row % 3, rng.binomial(6, 0.4, N)
    z = np.where((row % 40 == 0) | (row < 300), np.nan, rng.normal(size=N))
    g = np.where(row > 850, "late", rng.choice(["p", "q", "r"], N))
    columns = {
        "x": x,
        "z": z,
        "g": g,
        "rare": np.where((fold == 1) & (row % 100 < 5), "a", g),
        "y": np.where(row % 70 == 3, np.nan, (2 + x / 3) * rng.gamma(20, 1 / 20, N)),
        "w": rng.uniform(0.5, 2, N),
        "gappy": np.where(row % 13 == 0, np.nan, row % 4),
        "k": rng.poisson(1 + x / 5),
        "b": rng.random(N) < x / 14,
        "sick": np.where((row > 300) & (rng.random(N) < 0.5), "yes", "no"),
        "hits": hits,
        "share": hits / 6,
        "six": np.full(N, 6),
        "year": 2000 + row % 20,
        "once": 1.0 * ((fold == 2) & (row < 30)),
        "fold": fold,
    }
    return pl.DataFrame(columns)


DATA = table()


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(source, "BATCH_ROWS", 300)
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 60)


SSE = tc.Metric("sse", lambda truth, pred: ((truth - pred) ** 2).sum())
NUMERIC = [SSE, tc.rmse, tc.mae.weighted("w"), tc.rsquare.weighted("w"), tc.rsquare_cor, tc.rsae, tc.mape]
CLASSES = [tc.log_loss, tc.brier, tc.accuracy, tc.kappa, tc.mcc.weighted("w")]
PENALTIES = {"grid": {"penalty": [0.3, 0.01, 0], "mixture": [0.2, 1]}}
BINOMIAL = {"family": "binomial"}
MODELS = [
    (tc.lm, "y ~ x * g + z + offset(w)", NUMERIC, {"weights": "gappy"}),
    (tc.lm, "y ~ rare * x + once + I(2 * x)", [tc.rmse], {}),
    (tc.lm, "y ~ year + I(year^2) + I(year^3) + relevel(g, 'late') + cut(x, c(0, 4, 8, 9.9))", [tc.rmse], {}),
    (tc.lm, "y ~ 0 + f(x) + factor(gappy)", [tc.rmse], {"context": {"f": np.sqrt}}),
    (tc.lm, "y ~ . - z - rare - g - share - fold", [tc.rmse], {}),
    (tc.glm, "k ~ rare + z + once + offset(log(w))", [tc.deviance_poisson], {"family": "poisson", "weights": "gappy"}),
    (tc.glm, "k ~ year + I(year^2) + x + I(-x)", [tc.rmse], {"family": "quasipoisson"}),
    (tc.glm, "k ~ x", [tc.rmse], {"family": "poisson", "link": "identity"}),
    (tc.glm, "k ~ x + offset(log(w))", [tc.rmse], {"family": NegativeBinomial(alpha=0.5)}),
    (tc.glm, "y ~ x + g", [tc.deviance_gamma], {"family": "Gamma", "weights": "w"}),
    (tc.glm, "y ~ x", [tc.rmse], {"family": "inverse.gaussian"}),
    (tc.glm, "y ~ x", [tc.rmse], {"link": "log"}),
    (tc.glm, "y ~ x + offset(w)", [tc.rmse], {"weights": "w"}),
    (tc.glm, "b ~ x + z", [*CLASSES, tc.f1, tc.rmse], BINOMIAL | {"link": "cauchit"}),
    (tc.glm, "sick ~ x", [*CLASSES, tc.recall.for_event("no")], BINOMIAL | {"link": "probit"}),
    (tc.glm, "cbind(hits, k) ~ x", [*CLASSES, tc.rmse], BINOMIAL),
    (tc.glm, "cbind(hits * once + b, 1 - b) ~ x", [tc.brier], BINOMIAL | {"weights": "w"}),
    (tc.glm, "share ~ x", CLASSES, BINOMIAL | {"weights": "six", "link": "cloglog"}),
    (tc.glm, "pmin(b, 1 - once / 2) ~ x", [tc.brier, tc.rmse], BINOMIAL | {"weights": "six"}),
    (tc.glmnet, "y ~ rare + x + once + six + offset(w)", [tc.mse], {"weights": "gappy", "penalty": 0.02}),
    (tc.glmnet, "y ~ 0 + g + year", [tc.mse], {"penalty": 0.1, "standardize": False, "penalty_factor": {"g": 0}}),
    (tc.glmnet, "y ~ poly(x, 7) + scale(z) + rare", [tc.mse], {"penalty": 0.01, "standardize": False}),
    (tc.lm, "scale(y) ~ 0 + poly(x, w, degree = 2) + center(z):g", [tc.rmse], {}),
    (tc.glm, "k ~ poly(year, 3) + scale(x)", [tc.rmse], {"family": "poisson"}),
]
MANY = [
    (tc.lm, ["y ~ poly(x, d) * g", "y ~ scale(z)"], [tc.rmse], {"grid": {"d": [1, 6]}}),
    (tc.lm, ["y ~ x", "y ~ factor(once)", "y ~ poly(gappy, 4)"], [tc.rmse], {}),
    (tc.glm, ["k ~ 1", "k ~ poly(x, 3) + z"], [tc.rmse], {"grid": {"family": ["poisson", "gaussian"]}}),
    (tc.glmnet, "y ~ x + I(x^2) + z + g", [tc.mse], PENALTIES),
]


@pytest.mark.parametrize(("fitter", "formulas", "metrics", "args"), MODELS + MANY)
def test_the_table_is_that_of_collect_metrics(fitter, formulas, metrics, args):
    want = tc.collect_metrics(tc.map_models(tc.crossv_manual(DATA, "fold"), fitter, formulas, **args), *metrics)
    got = tc.stream.cross_validate(DATA.lazy(), fitter, formulas, fold="fold", metrics=metrics, **args)
    assert_frame_equal(got, want, rel_tol=1e-6, abs_tol=1e-8)


@pytest.mark.parametrize(("fitter", "formula", "metrics", "args"), MODELS)
def test_a_fit_is_the_one_in_memory(fitter, formula, metrics, args, tmp_path):
    want = fitter(formula, DATA, **args)
    tc.save(tc.stream.fit(DATA.lazy(), fitter, formula, **args), tmp_path / "model")
    got = tc.load(tmp_path / "model", trust=True)
    for verb in (tc.tidy, tc.glance):
        assert_frame_equal(verb(got), verb(want), rel_tol=1e-5, abs_tol=1e-8)
    assert_allclose(got.predict(DATA), want.predict(DATA), rtol=1e-6)
    assert got.summary().splitlines()[0] == want.summary().splitlines()[0]


@pytest.mark.parametrize(
    ("formula", "family"), [("I(x > 5) ~ x", "binomial"), ("I(k * (g != 'q')) ~ g + x", "poisson")]
)
def test_separation_warns(formula, family):
    with pytest.warns(UserWarning, match="separation"):
        got = tc.stream.fit(DATA.lazy(), tc.glm, formula, family=family)
    assert_allclose(got.predict(DATA), tc.glm(formula, DATA, family=family).predict(DATA), atol=1e-6)


def test_an_extreme_row_is_not_separation():
    data = DATA.with_columns(pl.col("x").replace(DATA.filter("b")["x"].max(), 1e4))
    with warnings.catch_warnings(action="error"):
        got = tc.stream.fit(data.lazy(), tc.glm, "b ~ x", family="binomial")
    assert_allclose(got.beta, tc.glm("b ~ x", data, family="binomial").beta, rtol=1e-6)


def test_an_undefined_prediction_fails_only_its_candidate():
    data, args = spoilt("x", 1e3), {"family": "inverse.gaussian"}
    want = tc.collect_metrics(tc.map_models(tc.crossv_manual(data, "fold"), tc.glm, ["y ~ x", "y ~ 1"], **args), tc.mae)
    got = tc.stream.cross_validate(data, tc.glm, ["y ~ x", "y ~ 1"], fold="fold", metrics=tc.mae, **args)
    assert got["n_failed"].to_list() == [1, 0]
    assert_frame_equal(got, want)


def test_a_level_that_training_lacks_warns():
    with pytest.warns(UserWarning, match="rare = a"):
        tc.stream.cross_validate(DATA.lazy(), tc.lm, "k ~ rare", fold="fold", metrics=tc.rmse)


def score(data, **options):
    return tc.stream.cross_validate(data, tc.lm, "y ~ x + g", **{"metrics": tc.rmse} | options)["mean"].item()


def test_hashed_folds_follow_the_seed_and_not_the_storage(monkeypatch):
    by_row, by_group = score(DATA, seed=1), score(DATA, seed=-1, k=3, group=["year", "g"])
    monkeypatch.setattr(source, "BATCH_ROWS", 170)
    stored_otherwise = DATA.reverse().cast({"year": pl.Float64, "g": pl.Categorical})
    assert score(stored_otherwise, seed=-1, k=3, group=["year", "g"]) == pytest.approx(by_group, rel=1e-12)
    assert score(DATA, seed=1) == pytest.approx(by_row, rel=1e-12) != score(DATA, seed=2)


def test_a_source_that_changes_is_refused(tmp_path):
    def rewrite(x):
        with suppress(FileNotFoundError):
            os.replace(tmp_path / "next", tmp_path / "rows.csv")
        return x

    DATA[:200].write_csv(tmp_path / "rows.csv")
    DATA[:200].with_columns(pl.col("y").reverse()).write_csv(tmp_path / "next")
    with pytest.raises(tc.InputError, match="changed between two passes"):
        tc.stream.fit(pl.scan_csv(tmp_path / "rows.csv"), tc.lm, "y ~ f(x)", context={"f": rewrite})
    noisy = DATA.lazy().with_columns(pl.col("x").shuffle())
    with pytest.raises(tc.InputError, match="changed between two passes"):
        score(noisy, fold="fold")


def spoilt(name, value):
    return DATA.with_columns(pl.when(pl.int_range(N) == 701).then(value).otherwise(name).alias(name))


MEDIAN = tc.Metric("median", lambda truth, pred: (truth - pred).abs().median())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"formulas": "y ~ ns(x, df = 3)"}, "knots"),
        ({"formulas": "y ~ cut(x, 3)"}, "breaks"),
        ({"formulas": "y ~ log(scale(x) + 5)"}, "centre"),
        ({"formulas": "y ~ xx"}, "xx"),
        ({"fitter": tc.knn}, "knn cannot be streamed"),
        ({"fitter": tc.glmnet, "penalty": 1, "family": "poisson"}, "gaussian"),
        ({"metrics": tc.roc_auc}, "roc_auc is not made of sums"),
        ({"metrics": MEDIAN}, "median is not made of sums"),
        ({"fold": "flod"}, "flod"),
        ({"fold": "six"}, "1 folds"),
        ({"group": "g"}, "drop it or group="),
        ({"data": DATA.clear()}, "empty"),
        ({"data": "rows.parquet"}, "LazyFrame"),
        ({"data": spoilt("x", np.inf)}, "infinite in row 701"),
        ({"data": spoilt("g", pl.lit("p ")), "fold": "g"}, "stray spaces"),
        ({"data": spoilt("g", pl.lit("NA")), "fold": None, "group": "g"}, "null_values='NA'"),
        ({"data": DATA.cast({"g": pl.Binary}), "fold": None, "group": "g"}, "type Binary"),
        ({"data": DATA.select(pl.row_index("X") + 1, "x", "y", "fold"), "formulas": "y ~ ."}, "row numbers"),
        ({"data": spoilt("fold", None)}, "missing in row 701"),
        ({"data": spoilt("y", -1), "fitter": tc.glm, "family": "Gamma"}, "row 701"),
    ],
)
def test_refusals(change, message):
    call = {"data": DATA, "fitter": tc.lm, "formulas": "y ~ x", "fold": "fold", "metrics": tc.rmse}
    with pytest.raises(tc.InputError, match=message):
        tc.stream.cross_validate(**call | change)


def test_an_error_of_any_kind_names_its_row_in_the_whole_data():
    with pytest.raises(tc.InputError, match="in row 701"):
        tc.stream.cross_validate(spoilt("x", np.inf), tc.lm, "k ~ poly(x, 2)", fold="fold", metrics=tc.rmse)


def test_many_numbers_that_were_read_as_text_are_not_taken_for_an_id(monkeypatch):
    monkeypatch.setattr(survey, "MAX_COLUMNS", 100)
    with pytest.raises(tc.InputError, match="x is text but holds numbers"):
        score(DATA.cast({"x": pl.String}))
    with pytest.raises(tc.InputError, match="g has over 100 levels"):
        score(DATA.with_columns(g=pl.format("id{}", pl.row_index())))


@pytest.mark.parametrize("folds", [{"fold": "fold"}, {"group": "year", "k": 3, "seed": 1}])
def test_blank_lines_are_no_rows(folds):
    padded = pl.concat([DATA[:10], DATA.clear(2), DATA[10:], DATA.clear(400)])
    assert score(padded, **folds) == pytest.approx(score(DATA, **folds), rel=1e-12)


def test_a_stray_space_in_another_batch_does_not_split_a_group():
    data = DATA.with_columns(id=pl.format("id{}", pl.row_index() % 800))
    padded = data.with_columns(id=pl.when(pl.row_index() == 850).then(pl.col("id") + " ").otherwise("id"))
    assert score(padded, group="id", seed=1) == pytest.approx(score(data, group="id", seed=1), rel=1e-12)


def partitions(*changes):
    """Three partitions, each with its own change, and an empty one."""
    import dask.dataframe as dd

    parts = [change(part.to_pandas()) for change, part in zip(changes, DATA.iter_slices(300), strict=True)]
    parts.insert(1, parts[0][:0])
    return dd.from_map(lambda at: parts[at], range(4), meta=parts[1], enforce_metadata=False)


def test_partitions_may_differ_in_their_categories_and_types():
    import dask

    def own_types(part):
        return part.astype({"rare": "category", "b": object, "k": "Int8"}).rename(columns={"x": 0})

    first, second = (lambda part: own_types(part).assign(b=None)), (lambda part: own_types(part[part.g != "p"]))
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        frame = partitions(first, second, lambda part: own_types(part).astype({"k": float}))
        got = tc.stream.fit(frame, tc.lm, formula := "y ~ as.numeric(rare) + b + k + `0`")
        assert got.coef == pytest.approx(tc.lm(formula, frame.compute()).coef)
        with pytest.raises(tc.InputError, match="'k' is Int8 in one partition, but String in another"):
            tc.stream.fit(partitions(first, second, lambda part: own_types(part).astype({"k": str})), tc.lm, formula)


def test_progress_counts_the_rows_of_each_pass(capsys):
    score(DATA, fold="fold", progress=True)
    assert f"{3 * N}row" in capsys.readouterr().err
    tc.stream.fit(DATA, tc.lm, "y ~ x + g", weights="w", progress=True)
    assert f"{2 * N}row" in capsys.readouterr().err


def test_dask_gives_the_same_though_a_worker_dies(tmp_path):
    import dask.dataframe as dd
    from dask.distributed import Client

    marker = tmp_path / "alive"
    marker.touch()

    def die_once(partition):
        try:
            marker.unlink()
        except FileNotFoundError:
            return partition
        os._exit(1)

    frame = dd.from_pandas(DATA.to_pandas(), npartitions=3).astype({"g": "category"})
    frame = frame.map_partitions(die_once, meta=frame._meta)
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        got = score(frame, seed=1)
    assert not marker.exists() and got == pytest.approx(score(DATA, seed=1), rel=1e-10)


@pytest.mark.parametrize(("other", "message"), [("log(y) ~ x", "different responses"), ("y ~ z", "different rows")])
def test_candidates_that_are_not_comparable_get_a_warning(other, message):
    rows = sample_data().with_columns(pl.when(pl.col("x") > 2).then("z")).lazy()
    with pytest.warns(UserWarning, match="not") as caught:
        tc.stream.cross_validate(rows, tc.lm, ["y ~ x", other], metrics=tc.rmse, seed=1)
    assert any(message in str(warning.message) for warning in caught)


def own(function, needs="numeric"):
    return tc.Metric("own", function, needs=needs)


@pytest.mark.parametrize(
    ("formula", "metric"),
    [
        ("y ~ x", own(lambda y, p: ((y - p).abs() > 1.5).sum())),
        ("y ~ x", own(lambda y, p: ((y - p).abs() > 1.5).mean())),
        ("y ~ x", own(lambda y, p: ((y - p) / y).abs().filter(y != 0).mean())),
        ("six ~ 1", own(lambda y, p: (y - p).mean())),
        ("b ~ x", own(lambda y, p, weight=None: (y != p).mean(), "class")),
        ("b ~ x", tc.Metric.from_numpy("own", lambda y, p, weight: weight @ (y * p) / (weight @ y), needs="class")),
    ],
)
def test_a_users_metric_adds_up(formula, metric):
    want = tc.collect_metrics(tc.map_models(tc.crossv_manual(DATA, "fold"), tc.lm, formula), metric)
    assert_frame_equal(tc.stream.cross_validate(DATA, tc.lm, formula, fold="fold", metrics=metric), want)


@pytest.mark.parametrize(
    "function",
    [
        lambda y, p: -((y - p) ** 2).mean().sqrt(),
        lambda y, p: (y - p).mean().abs(),
        lambda y, p: (y - p).abs().mean().clip(upper_bound=1.1),
        lambda y, p: ((y - p) / y).abs().filter(y != 0).mean(),
        lambda y, p: (y - p).abs().sort().head(250).mean(),
    ],
)
def test_a_metric_that_only_seems_to_add_up_is_refused(function, monkeypatch):
    monkeypatch.setattr(source, "BATCH_ROWS", N)
    with pytest.raises(tc.SpecError, match="cannot be streamed"):
        tc.stream.cross_validate(DATA, tc.lm, "k ~ x", fold="fold", metrics=own(function))
