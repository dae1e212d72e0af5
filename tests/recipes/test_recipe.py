import dataclasses
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from helpers import assert_close, sample_data
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder

import tidycv as tc

DATA = sample_data().select("y", "x", "z", "g", "ill")
PLAIN = tc.recipe("y ~ .")


def long_recipe():
    filled = PLAIN.step_indicate_na(cs.float()).step_impute_median().step_impute_mode().step_novel().step_unknown()
    scaled = filled.step_other().step_dummy().step_zv().step_nzv().step_corr().step_yeo_johnson().step_normalize()
    return scaled.step_pca(num_comp=2).step_log(cs.starts_with("PC"), signed=True)


@pytest.mark.parametrize("names", [["^a$", "*", "^.*$"], ["a b", "`", "."]])
def test_column_names_are_only_text(names):
    renamed = DATA.rename(dict(zip(["x", "z", "g"], names, strict=True)))
    assert long_recipe().prep(renamed).bake(renamed).equals(long_recipe().prep(DATA).bake(DATA))


def test_each_row_is_baked_alone():
    prepared = long_recipe().prep(DATA)
    together = prepared.bake(DATA[:3])
    assert_close(prepared.bake(DATA[2]).drop("ill").row(0), together.drop("ill").row(2))
    assert prepared.bake(DATA.clear()).schema == together.schema
    assert prepared.bake(dict.fromkeys(["x", "z", "g", "ill"])).null_count().sum_horizontal().item() == 0


def test_what_is_learned_is_plain_data():
    saved = json.dumps(dataclasses.asdict(long_recipe().prep(DATA)), default=np.ndarray.tolist)
    assert len(saved) < 3000


@pytest.mark.parametrize("step", [tc.Recipe.step_zv, tc.Recipe.step_nzv])
@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float32, pl.Boolean, pl.Date, pl.String, pl.Categorical])
def test_a_constant_column_of_any_type_is_dropped(step, dtype):
    values = pl.Series([1, 1, None, 0]).cast(pl.String if dtype == pl.Categorical else pl.Int32).cast(dtype)
    data = pl.DataFrame({"x": values, "empty": None})
    assert step(tc.recipe("~ .")).prep(data[:3]).bake(data).shape == (4, 0)
    assert step(tc.recipe("~ .")).prep(data).bake(data).columns == ["x"]


def test_tidy_shows_what_was_learned():
    data = {"x": [1, 2, None, 6], "g": ["a", "a", "b", None], "flat": 1, "y": 0}
    table = PLAIN.step_zv().step_impute_mean().step_impute_mode().step_other(threshold=2).prep(data).tidy()
    assert table.rows() == [
        (1, "zv", "flat", "removed", None, None),
        (2, "impute_mean", "x", "mean", 3.0, None),
        (3, "impute_mode", "g", "mode", None, "a"),
        (4, "other", "g", "level", None, "a"),
        (4, "other", "g", "level", None, "other"),
        (4, "other", "g", "pooled", None, "b"),
    ]


@pytest.mark.parametrize(
    ("train", "new", "want"),
    [
        (pl.Series([1, 2, 3, 4]), pl.Series([None, 0.5]), [2, 0.5]),  # 2.5 is rounded to even, as in R
        (pl.Series([1.0, 2.0, np.nan]), pl.Series([None, 7], dtype=pl.UInt8), [1.5, 7]),
        (pl.Series([1, 2], dtype=pl.Decimal(5, 1)), pl.Series([np.nan], dtype=pl.Float32), [1.5]),
        (pl.Series([300, 300]), pl.Series([None, 1], dtype=pl.Int8), [300, 1]),
        (pl.Series([1.0]), pl.Series([None], dtype=pl.String), [1]),
        (pl.Series([True, False, True]), pl.Series([None, False]), [True, False]),
        (pl.Series(["b", "a"]), pl.Series([None, "z"], dtype=pl.Enum(["z"])), ["a", "z"]),
        (pl.Series(["b", "b"], dtype=pl.Categorical), pl.Series([None, "z"], dtype=pl.Categorical), ["b", "z"]),
    ],
)
def test_gaps_are_filled_whatever_the_dtypes(train, new, want):
    prepared = tc.recipe("~ x").step_impute_median().step_impute_mode().prep({"x": train})
    assert prepared.bake({"x": new})["x"].to_list() == want


def test_pooled_levels_may_join_an_existing_other():
    data = {"g": ["other"] * 4 + ["z"] * 4 + ["rare"]}
    baked = tc.recipe("~ g").step_other(threshold=2).prep(data).bake({"g": ["rare", "new", "z", None]})
    assert baked["g"].dtype == pl.Enum(["other", "z"])
    assert baked["g"].to_list() == ["other", "other", "z", None]


def test_dummy_names_stay_distinct_and_an_unseen_level_warns():
    prepared = tc.recipe("~ g").step_dummy(one_hot=True).prep({"g": ["<a", ">a"]})
    with pytest.warns(UserWarning, match="g = b.*step_novel"):
        baked = prepared.bake({"g": [">a", "b"]})
    assert baked.to_dict(as_series=False) == {"g_X.a": [0, None], "g_X.a.": [1, None]}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("size", [1e3, 1e9])
def test_yeo_johnson_keeps_the_spread_of_large_values(size, sign):
    scaled = np.random.default_rng(1).normal(1, 0.2, 200) ** -0.4
    data = pl.DataFrame({"x": sign * (size * scaled - 1)})
    prepared = tc.recipe("~ x").step_yeo_johnson().prep(data)
    power = stats.boxcox_normmax(scaled, method="mle")
    assert prepared.tidy()["value"][0] == pytest.approx(power if sign > 0 else 2 - power, abs=1e-3)
    assert np.corrcoef(prepared.bake(data)["x"], sign * stats.boxcox(scaled, power))[0, 1] > 1 - 1e-8
    assert prepared.bake(data)["x"].std() == pytest.approx(data["x"].std(), rel=0.2)
    assert prepared.bake({"x": [-2 * size, -size, 0, size, 2 * size]})["x"].is_sorted()


@pytest.mark.parametrize("step", [PLAIN.step_dummy(), PLAIN.step_other(), PLAIN.step_unknown(), PLAIN.step_novel()])
def test_a_few_numbers_that_were_read_as_text_are_refused(step):
    data = pl.DataFrame({"days": ["5", "1", "15", "-"], "y": 0})
    with pytest.raises(ValueError, match=r"'days' is text but holds numbers.*null_values=\['-'\]"):
        step.prep(data)
    for meant in (data[:3], data.cast({"days": pl.Enum(data["days"])})):
        assert step.prep(meant).bake(meant).height == meant.height


@pytest.mark.parametrize(("dtype", "selector"), [(pl.String, cs.string()), (pl.Categorical, cs.categorical())])
def test_a_selector_sees_text_in_the_type_that_it_came_with(dtype, selector):
    data = DATA.select("y", pl.col("g").cast(dtype), kept=pl.col("g").cast(pl.Enum(["a", "b", "c"])))
    baked = PLAIN.step_unknown().step_dummy(selector).prep(data).bake(data)
    assert baked.columns == ["kept", "y", "g_b", "g_c", "g_unknown"]


@pytest.mark.parametrize("selector", [cs.starts_with("k"), cs.by_name("k1")])
def test_a_selector_whose_columns_were_dropped_picks_nothing(selector):
    data = DATA.select("x", "y", k1=0.0)
    steps = PLAIN.step_zv().step_normalize(selector)
    assert steps.prep(data).bake(data).equals(data.drop("k1"))


def test_a_selector_that_never_matched_warns():
    with pytest.warns(UserWarning, match="the selector .*does not match"):
        assert PLAIN.step_log(cs.starts_with("xx")).prep(DATA).bake(DATA)["x"].equals(DATA["x"])


@pytest.mark.parametrize(
    "step", ["ns", "bs", "poly", "interact", "sqrt", "inverse", "ratio", "relu", "cut", "relevel", "num2factor"]
)
def test_the_term_that_replaces_a_step_of_r_can_be_fitted(step):
    with pytest.raises(AttributeError, match="in the formula") as caught:
        getattr(PLAIN, f"step_{step}")
    term = re.search("such as (.*) in the formula", str(caught.value))[1]
    assert len(tc.workflow(PLAIN, tc.lm)(f"y ~ {term}", DATA.with_columns(pl.col("x").ceil())).coef) > 1


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("step_YeoJohnson", "use step_yeo_johnson"),
        ("step_impute_knn", r"step_transform\(KNNImputer"),
        ("step_rm", "recipe's formula"),
        ("step_mutate", "in polars"),
        ("step_normalise", "did you mean 'normalize'"),
        ("bake", "no attribute 'bake'"),
    ],
)
def test_a_step_that_is_lacking_gets_advice(name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(PLAIN, name)


def test_the_log_of_a_negative_number_warns():
    with pytest.warns(UserWarning, match="step_log: column 'x'"):
        assert tc.recipe("~ x").step_log().prep({"x": [1]}).bake({"x": [-1, 1]})["x"].to_list() == [None, 0]


@pytest.mark.parametrize(
    ("step", "sizes"),
    [
        (PLAIN.step_downsample(seed=1), [3, 3, 3]),
        (PLAIN.step_downsample(under_ratio=2.5, seed=1), [7, 7, 3]),
        (PLAIN.step_upsample(seed=1), [20, 20, 20]),
        (PLAIN.step_upsample(over_ratio=0.4), [20, 10, 8]),
    ],
)
def test_sampling_balances_training_rows_only(step, sizes):
    y = pl.Series(["a"] * 20 + ["b"] * 10 + ["c"] * 3 + [None], dtype=pl.Enum(["a", "b", "c", "unused"]))
    data = pl.DataFrame({"x": range(34), "y": y})
    training = step.prep(data).bake(data, training=True)
    assert training["y"].unique_counts().to_list() == [*sizes, 1]
    assert training["x"].n_unique() == min(34, training.height)
    assert training.equals(step.prep(data).bake(data, training=True))
    assert step.prep(data).bake(data).equals(data)


@pytest.mark.parametrize(
    ("transformer", "columns", "made"),
    [
        (OneHotEncoder(), ["g"], ["g_a", "g_b", "g_c"]),
        (TruncatedSVD(1), [], ["truncatedsvd0"]),
        (FunctionTransformer(np.abs), [], ["x", "z"]),
        (TargetEncoder(), ["g"], ["g"]),
        (StandardScaler().set_output(transform="polars"), ["x", "ill"], ["x", "ill"]),
        (make_column_transformer((StandardScaler(), ["z"])), [], ["standardscaler__z"]),
    ],
)
def test_any_transformer_is_a_step(transformer, columns, made):
    recipe = PLAIN.step_transform(transformer, *columns)
    baked = recipe.prep(DATA).bake(DATA.drop("y"))
    assert baked.columns[-len(made) :] == made
    assert baked.equals(recipe.prep(DATA).bake(DATA.drop("y")))
    assert not hasattr(transformer, "n_features_in_")


@pytest.mark.parametrize("after", [[], [KNNImputer()], [FunctionTransformer(np.asarray), KNNImputer()]])
def test_a_transformer_that_reorders_columns_keeps_their_names(after):
    swap = make_pipeline(FunctionTransformer(lambda table: table[["z", "x"]]), *after)
    assert PLAIN.step_transform(swap).prep(DATA).bake(DATA).select("x", "z").equals(DATA.select("x", "z"))


def test_a_transformer_may_give_one_column_as_a_vector():
    total = FunctionTransformer(lambda table: table.sum(axis=1))
    assert_close(PLAIN.step_transform(total).prep(DATA).bake(DATA)["functiontransformer1"], DATA["x"] + DATA["z"])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda table: table[1:], "turns 4 rows into 3"),
        (lambda table: table.dropna(), "turns 2 rows into 1"),
        (lambda table: table.sum().sum(), "turns 4 rows into 1"),
        (lambda table: table[::-1], "order of the rows"),
        (lambda table: pd.get_dummies(table.astype(str)), "makes 'x_3.0'.* here, in place of 'x_1.0'"),
        (lambda table: np.eye(len(table)), "makes 2 columns here"),
        (np.asarray_chkfinite, "refuses the columns"),
    ],
)
def test_a_transformer_must_keep_its_rows_and_its_columns(function, message):
    steps = tc.recipe("~ x").step_transform(FunctionTransformer(function))
    with pytest.raises(ValueError, match=f"step_transform: .*{message}"):
        steps.prep({"x": [1, 2, 1, 2]}).bake({"x": [3, None]})


def test_a_transformer_loses_no_column_to_a_shared_name():
    with pytest.raises(ValueError, match="two columns called 'a_b_c'"):
        tc.recipe("~ .").step_transform(OneHotEncoder(), "a", "a_b").prep({"a": ["b_c", "k"], "a_b": ["d", "c"]})


@pytest.mark.parametrize("encoder", [TargetEncoder(), make_pipeline(TargetEncoder(), StandardScaler())])
@pytest.mark.parametrize("outcome", ["y", "ill"])
def test_a_target_encoder_draws_the_same_folds_in_every_fit(encoder, outcome):
    steps = tc.recipe(f"{outcome} ~ g").step_transform(encoder, "g")
    first, second = (steps.prep(DATA).bake(DATA, training=True) for _ in range(2))
    assert first.equals(second) and first["g"].n_unique() > 3


def test_a_transformers_parameters_can_be_tuned():
    data = {"x": [1, 2, 9, 1.1], "z": [10, 20, 90, None], "y": 0}
    recipe = PLAIN.step_transform(KNNImputer(), n_neighbors=tc.tune("k"))
    assert [recipe.prep(data, k=k).bake(data)["z"][3] for k in (1, 2)] == [10, 15]


def test_a_transformer_sees_the_gaps_in_text():
    data = pl.DataFrame({"y": [1.0, 2, 3], "g": ["a", None, "a"]})
    recipe = tc.recipe("y ~ g").step_transform(SimpleImputer(strategy="most_frequent"), "g")
    assert recipe.prep(data).bake(data)["g"].to_list() == ["a"] * 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.recipe("log(y) ~ x"), r"log\(y\)"),
        (lambda: tc.recipe("y ~ x * z"), r"x \* z"),
        (lambda: tc.recipe("y ~ . - gg").prep(DATA), "'gg' is not a column"),
        (lambda: PLAIN.step_pca().prep(DATA.with_row_index("Unnamed: 0")), "row numbers"),
        (lambda: PLAIN.step_normalize("g").prep(DATA), "step_normalize: column 'g' holds text"),
        (lambda: PLAIN.step_dummy("ill").prep(DATA), "step_dummy: column 'ill' holds Booleans"),
        (lambda: PLAIN.step_log("xx").prep(DATA), "step_log: 'xx' is not a predictor.*did you mean 'x'"),
        (lambda: PLAIN.step_log(cs.by_name("y")).prep(DATA), "step_log: the selector"),
        (lambda: PLAIN.step_impute_mean("y").prep(DATA), "step_impute_mean: column 'y' is the outcome"),
        (lambda: PLAIN.step_pca("x", "y").prep(DATA), "step_pca: column 'y' is the outcome"),
        (
            lambda: PLAIN.step_impute_median().prep(DATA.with_columns(x=np.nan)),
            "median: column 'x' is missing in every",
        ),
        (lambda: PLAIN.step_normalize().prep(DATA.with_columns(x=np.inf)), "step_normalize: column 'x' has infinite"),
        (lambda: PLAIN.step_pca().prep({"x": [1, None], "y": 1}), "step_pca: column 'x' has missing.*step_impute"),
        (lambda: PLAIN.step_unknown(new_level="a").prep(DATA), "step_unknown: column 'g' already has"),
        (lambda: PLAIN.step_dummy().prep(DATA.with_columns(g_b=1)), "step_dummy: it makes the column 'g_b'"),
        (lambda: PLAIN.step_other().prep(DATA.cast({"x": pl.String})), "step_other: column 'x' is text but holds numb"),
        (lambda: PLAIN.step_downsample().prep(DATA), "step_downsample: column 'y' holds numbers"),
        (lambda: PLAIN.step_other(threshold=1.5), "step_other: threshold=1.5"),
        (lambda: PLAIN.step_pca(3), "step_pca: .* by keyword"),
        (lambda: PLAIN.step_pca([]), "empty list"),
        (lambda: PLAIN.step_pca(num_comp=tc.tune()).prep(DATA, num_comp=-1), "step_pca: num_comp=-1"),
        (lambda: PLAIN.step_other(threshold=tc.tune()).step_corr(threshold=tc.tune()), "step_corr: an earlier step"),
        (lambda: PLAIN.step_transform(KNNImputer), "such as KNNImputer"),
        (lambda: PLAIN.step_transform(KNNImputer(), "g").prep(DATA), r"step_transform: KNNImputer refuses .*'g'"),
        (lambda: PLAIN.prep(DATA).bake(DATA.cast({"x": pl.String})), "'x' held numbers in training"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
