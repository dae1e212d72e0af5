"""A sweep must give what refitting gives: the same predictions, errors and warnings."""

import warnings
from itertools import combinations
from unittest import mock

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from helpers import assert_close, sample_data
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from statsmodels.genmod.families import NegativeBinomial

import tidycv as tc
from tidycv.fitting.candidate import Candidate
from tidycv.models.regression import glm, lm
from tidycv.sweeps.regression import unions


def outcome(resamples, fitter, formulas, **args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            results = tc.map_models(resamples, fitter, formulas, **args)
        except ValueError as error:
            return str(error), set()
    return results, {str(warning.message) for warning in caught}


def calls_of(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def quick_fits_of(fitter):
    return calls_of(glm if fitter is tc.glm else lm, "quick_fit")


def assert_sweep_is_exact(resamples, fitter, formulas, tolerance=1e-6, **args):
    """Compare with real fits. Returns how many fits needed a design of their own."""
    with calls_of(Candidate, "fit") as real_fits, quick_fits_of(fitter) as quick_fits:
        swept, said = outcome(resamples, fitter, formulas, **args)
    refitted, expected = outcome(resamples, fitter, formulas, sweep=False, **args)
    if isinstance(swept, str) or isinstance(refitted, str):
        assert swept == refitted
        return quick_fits.call_count
    if fitter is not tc.knn:  # only a fit that fails may be left to a refit
        assert real_fits.call_count <= swept["error"].count()
    assert_same_results(swept, said, refitted, expected, tolerance)
    return quick_fits.call_count + real_fits.call_count


def assert_same_results(swept, said, refitted, expected, tolerance):
    assert swept.schema == refitted.schema
    assert swept["error"].to_list() == refitted["error"].to_list()
    # A sweep also sees rows that no resample uses, and may remark on their NaN.
    assert {text for text in said if "NaN" not in text} == {text for text in expected if "NaN" not in text}
    got, want = tc.collect_predictions(swept), tc.collect_predictions(refitted)
    assert got.select("candidate", "id", "row", "truth").equals(want.select("candidate", "id", "row", "truth"))
    if "prob" not in got.columns:
        # Beside a huge response, both ways are only as exact as its rounding.
        sizes = want["truth"].abs().drop_nulls().append(pl.Series([1.0]))
        trained_on = swept["train"][0].data["y"].abs().max()  # the huge one may never be held out
        np.testing.assert_allclose(
            got["pred"], want["pred"], tolerance, tolerance * sizes.median() + 1e-9 * sizes.max() + 1e-13 * trained_on
        )
        return
    assert got["pred"].equals(want["pred"])
    got, want = (t["prob"].struct.unnest() if t["prob"].dtype == pl.Struct else t[["prob"]] for t in (got, want))
    np.testing.assert_allclose(got.to_numpy(), want.to_numpy(), atol=tolerance)


@st.composite
def awkward_data(draw):
    n, seed = draw(st.sampled_from([12, 30, 80])), draw(st.integers(0, 1000))
    rng, data = np.random.default_rng(seed), sample_data(n, seed)
    some = lambda share: pl.Series(rng.random(n) < share)  # noqa: E731
    data = data.with_columns(
        few=rng.integers(1, 5, n),
        rare=pl.Series(rng.choice(["p", "q", "R"], n, p=[0.6, 0.33, 0.07])).cast(pl.Enum(["q", "o", "p", "R"])),
        holes=pl.when(pl.col("g") != "a" if seed % 4 == 1 else ~some(0.1)).then(pl.col("z") ** 2),
        twice=2 * pl.col("z"),
        year=2000 + pl.col("x").round(),
        flag=some(0.15),
        w=pl.when(~some(draw(st.sampled_from([0, 0.1])))).then("w").otherwise(0),
        y=pl.when(~some(draw(st.sampled_from([0, 0.1])))).then("y"),
    )
    if outlier := draw(st.sampled_from([None, None, None, "z", "y"])):
        data = data.with_columns(pl.col(outlier) * np.where(np.arange(n) == 3, draw(st.sampled_from([1e3, 1e9])), 1))
    return data


VARIABLES = [
    *("x", "z", "g", "g", "rare", "holes", "twice", "flag", "factor(few)", "ordered(few)", "I(year^2)", "year"),
    *("poly(x, d)", "poly(x, d)", "poly(few, d)", "poly(holes, 2)", "poly(x, d, raw = TRUE)", "poly(x, z, degree = 2)"),
    *("scale(z)", "I(scale(x)^2)", "ns(x, d)", "bs(z, df = 4)", "cut(x, 3)", "cut(x, c(0, 2, 7, 8))", "log(z + 2)"),
    *("I(x > median(x))", "I(z - mean(z))", "as.numeric(factor(few))", "as.numeric(rare)", "relevel(rare, 'p')"),
    *("log(few - 1)", "poly(cbind(x, z), d)", "I(g > 'a')", "C(g, sum)", "center(x)"),
]
SHAPES = ["{}", "{} + {}", "{} + {} + {}", "{} * {}", "{}:{}", "{} / {}", "{} + {}:{}", "({} + {}):{}"]


@st.composite
def right_sides(draw):
    variables = [draw(st.sampled_from(VARIABLES)) for _ in range(3)]
    return draw(st.sampled_from(SHAPES)).format(*variables) + draw(st.sampled_from(["", "", "", " - 1"]))


EACH_SCHEME = {
    "kfold": lambda data: tc.crossv_kfold(data, 3, seed=1),
    "strata": lambda data: tc.crossv_kfold(data, 2, repeats=2, strata="g", seed=2),
    "loo": lambda data: tc.crossv_loo(data[:24]),
    "bootstrap": lambda data: tc.bootstrap(data, 9, seed=3),
    "mc": lambda data: tc.crossv_mc(data, 3, 0.4, seed=4),
    "growing": lambda data: tc.rolling_origin(data, len(data) // 2, 3, skip=len(data) // 8),
    "sliding": lambda data: tc.rolling_origin(
        data, len(data) // 2, 2, skip=len(data) // 8, cumulative=False, order_by="x"
    ),
    "validation": lambda data: tc.validation_set(tc.initial_split(data, 0.6, valid=0.2, seed=5)),
}
SCHEMES = st.sampled_from([*EACH_SCHEME.values(), lambda data: tc.crossv_loo(data, group="g")])
FITTERS = {
    "lm": (tc.lm, "y", {}),
    "weighted lm": (tc.lm, "y", {"weights": "w"}),
    "gaussian": (tc.glm, "y", {}),
    "Gamma": (tc.glm, "y", {"family": "Gamma"}),
    "poisson": (tc.glm, "count", {"family": "poisson"}),
    "negative binomial": (tc.glm, "count", {"family": NegativeBinomial(alpha=0.5)}),
    "probit": (tc.glm, "cbind(count, 3)", {"family": "binomial", "link": "probit"}),
}


@pytest.mark.parametrize("scheme", EACH_SCHEME)
@pytest.mark.parametrize("model", FITTERS)
def test_every_scheme_is_swept_on_one_design(scheme, model):
    fitter, response, args = FITTERS[model]
    nested, apart = ["1", "poly(x, 1)", "poly(x, 2) + g"], ["x", "z + g", "g:z + x", "poly(x, 2) + z", "z * x"]
    for sides in (nested, apart):
        formulas = [f"{response} ~ {side}" for side in sides]
        assert assert_sweep_is_exact(EACH_SCHEME[scheme](sample_data(80)), fitter, formulas, 1e-7, **args) == 0


@pytest.mark.parametrize("model", sorted(FITTERS.keys() - {"negative binomial"}))  # whose tables need real fits
def test_a_fit_per_group_is_swept_with_its_tables(model):
    fitter, response, args = FITTERS[model]
    data = sample_data(1500).with_columns(site=(pl.int_range(1500) ** 0.7 // 9).cast(int))
    formula = f"{response} ~ x + g + offset(z / 999)"
    with calls_of(Candidate, "fit") as real_fits, quick_fits_of(fitter) as quick_fits:
        fits = tc.fit_with(data, fitter, formula, by="site", **args)
        tables = tc.tidy(fits), tc.glance(fits)
    assert real_fits.call_count == quick_fits.call_count == 0
    each = [fitter(formula, part, **args) for part in data.partition_by("site")]
    for table, verb in zip(tables, (tc.tidy, tc.glance), strict=True):
        for column in pl.concat(map(verb, each)).select(cs.numeric()):
            assert_close(table[column.name], column, 1e-6)


@pytest.mark.parametrize("levels", [4, 50])
@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_levels_without_events_are_swept(levels, link):
    site = pl.int_range(1500) % levels
    data = sample_data(1500).with_columns(site=site, ill=(pl.col("ill") & (site != 0)) | (site == 2))
    folds, formula = tc.crossv_kfold(data, 3, seed=1), "ill ~ z + factor(site)"
    assert assert_sweep_is_exact(folds, tc.glm, formula, family="binomial", link=link) == 0


def test_a_level_of_weight_zero_is_not_predicted_beside_an_absorbed_factor():
    row = pl.int_range(200)
    is_rare = row.is_in([3, 4, 5])
    data = sample_data(200).with_columns(site=row % 40, rare=is_rare, w=pl.col("w") * ~is_rare)
    assert_sweep_is_exact(tc.crossv_kfold(data, 3, seed=1), tc.lm, "y ~ factor(site) + x + rare", weights="w")


def with_grid(formulas, **grid):
    uses_degree = any(", d" in formula.replace(", df", "").replace(", degree", "") for formula in formulas)
    return grid | ({"d": [1, 2, 4]} if uses_degree else {})


@given(
    awkward_data(),
    SCHEMES,
    st.lists(right_sides(), min_size=1, max_size=4),
    st.sampled_from([None, "w"]),
    st.booleans(),
)
def test_lm(data, scheme, rights, weights, more):
    formulas = [f"y ~ {right}" + " + offset(x)" * more for right in rights]
    assert_sweep_is_exact(scheme(data), tc.lm, formulas, grid=with_grid(formulas), weights=weights, include_train=more)


MODELS = [
    ("y ~ {}", "Gamma", "log"),
    ("y ~ {}", "Gamma", None),
    ("y ~ {}", "gaussian", None),
    ("y ~ {}", "inverse.gaussian", None),
    ("count ~ {} + offset(z / 9)", "poisson", None),
    ("ill ~ {}", "binomial", None),
    ("ill ~ {}", "binomial", "probit"),
    ("cbind(count, few) ~ {}", "binomial", "cloglog"),
]


@given(awkward_data(), SCHEMES, right_sides(), st.sampled_from(MODELS), st.sampled_from([None, "few"]))
def test_glm(data, scheme, right, model, weights):
    formulas, args = [model[0].format(right)], {"family": model[1], "link": model[2], "weights": weights}
    data = data.with_columns(pl.col("y", "z").clip(-200, 200))
    assert_sweep_is_exact(scheme(data), tc.glm, formulas, 1e-5, grid=with_grid(formulas), **args)


@given(
    awkward_data(),
    SCHEMES,
    right_sides(),
    st.sampled_from([None] * 3 + MODELS),
    st.sampled_from([None, "w", "few"]),
    st.integers(0, 99),
)
def test_an_absorbed_factor(data, scheme, right, model, weights, seed):
    data = pl.concat([data, data.with_columns(pl.col("x", "z", "y").reverse() + 0.01)])
    sites = pl.Series(np.random.default_rng(seed).zipf(1.6, len(data)) % (3 + seed % 7)).replace(8, None)
    data = data.with_columns(pl.col("y", "z").clip(-200, 200) if model else "y", site=sites)
    formulas = [(model[0] if model else "y ~ {}").format(r) for r in (f"factor(site) + {right}", "factor(site)", "1")]
    fitter, args = (tc.glm, {"family": model[1], "link": model[2]}) if model else (tc.lm, {})
    with mock.patch("tidycv.models.regression.solving.absorbed._FEWEST_LEVELS", 1):
        assert_sweep_is_exact(scheme(data), fitter, formulas, 1e-5, grid=with_grid(formulas), weights=weights, **args)


@given(
    awkward_data(),
    SCHEMES,
    right_sides(),
    st.sampled_from(["y", "g", "rare", "ill"]),
    st.fixed_dictionaries(
        {
            "ties": st.sampled_from(["share", "all", "random", "caret"]),
            "encode": st.sampled_from(["onehot", "integer", "contrasts"]),
            "scale": st.booleans(),
        }
    ),
)
def test_knn(data, scheme, right, response, args):
    formulas = [f"{response} ~ {right}"]
    assert_sweep_is_exact(scheme(data), tc.knn, formulas, grid=with_grid(formulas, k=[1, 3, 9]), seed=1, **args)


@pytest.fixture(scope="module")
def tall():
    data = sample_data(30_000)
    levels = [f"level {code}" for code in np.random.default_rng(0).integers(0, 120, len(data))]
    return data.with_columns(pl.col("x", "z").round(1), many=pl.Series(levels))


@pytest.mark.parametrize(
    ("fitter", "formula", "args"),
    [
        (tc.lm, "y ~ poly(x, d) + z + g", {"grid": {"d": [1, 5]}}),
        (tc.lm, "y ~ x + many", {"weights": "w"}),
        (tc.glm, "y ~ poly(x, d) + g", {"grid": {"d": [1, 5]}, "family": "Gamma", "link": "log"}),
        (tc.glm, "ill ~ poly(w, d) + z + x", {"grid": {"d": [1, 3]}, "family": "binomial"}),
        (tc.glm, "count ~ z + many + offset(log(w))", {"family": "poisson"}),
        (tc.knn, "y ~ x + z + g", {"grid": {"k": [1, 30]}}),
    ],
)
def test_large_data_is_swept_exactly_and_without_a_refit(tall, fitter, formula, args):
    folds = tc.crossv_kfold(tall, 3, seed=1)
    assert assert_sweep_is_exact(folds, fitter, formula, 1e-8, **args) == 0


@pytest.mark.parametrize("fitter", [tc.lm, tc.glm, tc.knn])
@pytest.mark.parametrize("right", ["poly(x, 3) + g", "poly(x, 2) - 1", "ns(x, 4)", "scale(x):z", "I(x - mean(x)):g"])
def test_a_held_out_row_reaches_no_fit(fitter, right):
    data, folds = sample_data(), [(range(40), range(40, 60))]
    moved = data.with_columns(pl.col("x", "z", "y") + 30 * (pl.int_range(60) >= 50))
    before, after = (
        tc.collect_predictions(tc.map_models(tc.crossv_manual(d, folds), fitter, f"y ~ {right}")) for d in (data, moved)
    )
    assert_close(after["pred"][:10], before["pred"][:10], 1e-7)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("right", ["ns(x, d) * g", "bs(holes, d + 3) + z + offset(z)", "0 + poly(x, d) + cut(z, 3)"])
def test_formulas_that_learn_from_the_rows_share_each_folds_design(right, weights):
    row = pl.int_range(200)
    data = sample_data(200).with_columns(holes=pl.when(row % 7 > 0).then("x"), w=pl.col("w") * (row % 11 > 0))
    folds, args = tc.crossv_kfold(data, 3, seed=1), {"grid": {"d": [1, 2, 4]}, "include_train": True}
    assert assert_sweep_is_exact(folds, tc.lm, f"y ~ {right}", 1e-9, weights=weights, **args) == 0


def test_a_formula_keeps_the_rows_that_only_another_lacks():
    data = sample_data().with_columns(holes=pl.when(pl.col("x") > 3).then("z"))
    formulas = ["y ~ ns(x, 2)", "y ~ ns(x, 3) + holes", "y ~ ns(x, 2) + x + holes"]
    assert assert_sweep_is_exact(tc.crossv_kfold(data, 3, seed=1), tc.lm, formulas) == 6  # the first, and the aliased


@pytest.mark.parametrize("curve", ["ns", "poly"])
@pytest.mark.parametrize("also", [[], [0]])
def test_a_gap_in_one_formula_costs_another_no_level(also, curve):
    """As with the year of a garage, which is missing wherever its type is "none"."""
    data = sample_data().with_columns(holes=pl.when((pl.col("g") != "a") & ~pl.int_range(60).is_in(also)).then("z"))
    formulas = [f"y ~ {curve}(x, 3) + g", f"y ~ {curve}(x, 3) + holes"]
    assert_sweep_is_exact(tc.crossv_kfold(data, 3, seed=1), tc.lm, formulas)


@pytest.mark.parametrize("curve", ["ns", "poly"])
def test_a_gap_in_one_formula_hides_no_infinite_value_from_another(curve):
    is_odd = pl.int_range(60) == 7
    data = sample_data().with_columns(holes=pl.when(~is_odd).then("w"), z=pl.when(~is_odd).then("z").otherwise(np.inf))
    formulas = [f"y ~ {curve}(x, 2) + z", f"y ~ {curve}(x, 3) + holes"]
    assert_sweep_is_exact(tc.crossv_kfold(data, 3, seed=1), tc.lm, formulas)


def test_a_formula_with_two_degrees_of_one_poly_is_fitted():
    assert_sweep_is_exact(tc.crossv_kfold(sample_data(), 3, seed=1), tc.lm, "y ~ poly(x, 3) + g:poly(x, 1)")


def test_a_formula_without_columns_leaves_one_out():
    assert_sweep_is_exact(tc.crossv_loo(sample_data().head(10)), tc.lm, "y ~ 0")


def test_huge_held_out_rows_do_not_make_a_column_look_aliased():
    data = sample_data()
    huge = data.head(2).with_columns(x=pl.Series([1e15, -1e15]), z=pl.Series([1e15, -1e15]))
    split = tc.crossv_manual(pl.concat([huge, data]), [(list(range(10, len(data))), list(range(10)))])
    swept = tc.map_models(split, tc.lm, "y ~ x + z")
    assert_close(tc.tidy(swept)["estimate"], tc.lm("y ~ x + z", data[8:-2]).coef.values())


@pytest.mark.parametrize("sweep", [True, False])
def test_a_model_in_the_results_has_its_fitted_means(sweep):
    results = tc.map_models(tc.crossv_kfold(sample_data(), 3, seed=1), tc.lm, "y ~ x", sweep=sweep)
    assert_close(results["model"][0].fitted, tc.lm("y ~ x", results["train"][0]).fitted)


def sparse_data(n):
    """Rows 0 and 1 alone have the middle level of `rare`, the first of `first`, a `flag`, and a `full` of 0."""
    row = pl.int_range(n)
    usual = pl.when(row % 2 == 0).then(pl.lit("b")).otherwise(pl.lit("d"))
    return sample_data(n).with_columns(
        rare=pl.when(row < 2).then(pl.lit("c")).otherwise(usual),
        first=pl.when(row < 2).then(pl.lit("a")).otherwise(usual),
        flag=(row < 2) * pl.col("x"),
        full=(row >= 2) * 1.0,
    )


def assert_same_tables(swept, refitted):
    for verb in (tc.tidy, tc.glance):
        tables, said = [], []
        for results in (swept, refitted):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                tables.append(verb(results))
            said.append({str(warning.message) for warning in caught})
        assert said[0] == said[1]
        assert_frame_equal(*tables, rel_tol=1e-5, abs_tol=1e-7)


@pytest.mark.parametrize("model", ["weighted lm", "poisson"])
@pytest.mark.parametrize("term", ["rare", "factor(first)", "flag", "full", "I(full > 0)"])
def test_samples_that_lack_the_same_thing_are_swept_together(term, model):
    fitter, response, args = FITTERS[model]
    data = sparse_data(60).with_columns(count=pl.col("count") + 1)
    straps, formula = tc.bootstrap(data, 40, seed=1), f"{response} ~ {term} + z + offset(x / 9)"
    assert sum(cell.idx.min() >= 2 for cell in straps["train"]) > 3
    assert assert_sweep_is_exact(straps, fitter, formula, **args) == 0
    assert_same_tables(*(outcome(straps, fitter, formula, sweep=sweep, **args)[0] for sweep in (True, False)))


@pytest.mark.parametrize("right", ["relevel(rare, 'c')", "rare * z", "rare + flag", "poly(x, 2) + scale(flag)"])
def test_several_formulas_on_samples_that_lack_something(right):
    straps, formulas = tc.bootstrap(sparse_data(60), 40, seed=1), ["y ~ z", "y ~ flag + z", f"y ~ {right}"]
    assert_sweep_is_exact(straps, tc.lm, formulas, include_train=True)
    assert_same_tables(*(outcome(straps, tc.lm, formulas, sweep=sweep)[0] for sweep in (True, False)))


def test_groups_that_lack_a_level_are_swept_with_their_tables():
    data = sparse_data(1200).with_columns(site=pl.int_range(1200) % 39)
    with calls_of(Candidate, "fit") as real_fits, quick_fits_of(tc.lm) as quick_fits:
        table = tc.tidy(tc.fit_with(data, tc.lm, "y ~ x + first", by="site"))
    assert real_fits.call_count == quick_fits.call_count == 0
    each = pl.concat(tc.tidy(tc.lm("y ~ x + first", part)) for part in data.partition_by("site"))
    assert_frame_equal(table.select(each.columns), each)


def test_a_duplicate_column_parts_formulas_by_whether_they_use_it():
    data = sample_data().with_columns(copy="x")
    sides = [terms for size in (1, 2, 3) for terms in combinations(["x", "copy", "z", "w", "g"], size)]
    formulas = ["y ~ " + " + ".join(terms) for terms in sides]
    with calls_of(unions, "build_basis") as tries:
        assert assert_sweep_is_exact(tc.crossv_kfold(data, 3, seed=1), tc.lm, formulas) == 0
    assert tries.call_count <= 5


SEPARATED = {
    "no events": ("ill", pl.col("ill") & ~pl.col("side"), {"family": "binomial"}),
    "only events": ("ill", pl.col("ill") | pl.col("side"), {"family": "binomial", "link": "probit"}),
    "no counts": ("count", pl.col("count") * ~pl.col("side"), {"family": "poisson"}),
}


def separated_data(case, value=1):
    response, values, args = SEPARATED[case]
    data = sample_data(300).with_columns(side=pl.int_range(300) % 10 == 0)
    return data.with_columns(values, flag=(pl.col("side") == bool(value)) * 1.0), response, args


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("case", SEPARATED)
def test_a_column_that_separates_is_swept(case, value):
    data, response, args = separated_data(case, value)
    folds = tc.crossv_kfold(data.with_columns(pl.when(pl.int_range(300) != 10).then("z")), 3, seed=1)
    formulas = [f"{response} ~ flag + {right} + offset(x / 20)" for right in ("z", "z + g")]
    assert assert_sweep_is_exact(folds, tc.glm, formulas, **args) == 0
    assert_same_tables(*(outcome(folds, tc.glm, formulas[0], sweep=sweep, **args)[0] for sweep in (True, False)))


@pytest.mark.parametrize("right", ["flag * z", "flag + I(flag * z)", "flag + far", "flag + offset(30 * (far > 9))"])
def test_a_separation_whose_predictions_depend_on_where_a_fit_stops_is_refitted(right):
    data, _, args = separated_data("no events")
    data = data.with_columns(far=pl.col("z") + pl.col("ill") + 60 * (pl.int_range(300) == 0))
    assert assert_sweep_is_exact(tc.crossv_kfold(data, 3, seed=1), tc.glm, f"ill ~ {right}", **args) > 0
