"""A formula carries random effects and smooths to the fitters that take them."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from helpers import assert_close

import tidycv as tc
from tidycv.formula.span import has_fixed_span
from tidycv.formula.syntax.terms import terms_of

RNG = np.random.default_rng(1)
X, Z, NOISE = RNG.normal(size=(3, 60))
G = np.arange(60) % 6 * 10
DATA = pl.DataFrame({"y": 2 * X + G / 5 + NOISE / 10, "x": X, "z": Z, "g": G})
BOTH = ["random", "smooth"]


@tc.stored("test.group_means")
@dataclass
class GroupMeans:
    """Least squares, plus the mean residual of a known group."""

    formula: str
    design: tc.Design
    beta: np.ndarray
    effects: dict[str, float]
    aic: float

    def predict(self, data):
        (groups,) = self.design.transform_specials(data).values()
        return self.design.transform(data).x @ self.beta + [self.effects.get(g, 0) for g in groups.to_series()]

    def glance(self):
        return {"aic": self.aic}

    def refit(self, formula, data):
        return group_means(formula, data)


def group_means(formula, data):
    design = tc.design(formula, data, specials=["random"])
    groups = design.special_values[design.specials[0].text].to_series()
    beta = np.linalg.lstsq(design.x, design.y)[0]
    left = design.y - design.x @ beta
    effects = {group: left[(groups == group).to_numpy()].mean() for group in groups.unique()}
    aic = len(left) * np.log(np.var(left)) + 10 * len(beta)
    return GroupMeans(formula, design.without_rows(), beta, effects, aic)


@pytest.mark.parametrize(
    ("term", "kind", "variables", "groups"),
    [
        ("(1 | g)", "random", ["g"], ["g"]),
        ("(x || g)", "random", ["x", "g"], ["g"]),
        ("(0 + x | a:b)", "random", ["x", "a", "b"], ["a", "b"]),
        ("(-1 + log(x) | a/b)", "random", ["log(x)", "a", "b"], ["a", "b"]),
        ('s(x, k = k, bs = "cr", by = g)', "smooth", ["x", "g"], []),
        ("te(x, z)", "smooth", ["x", "z"], []),
    ],
)
def test_a_special_term_is_parsed_with_its_variables_which_the_dot_leaves_out(term, kind, variables, groups):
    columns = ["y", "x", "z", "g", "a", "b", "k"]
    terms = terms_of(f"y ~ . + {term}", columns)
    (special,) = terms.specials
    assert (special.text, special.kind, terms.groups) == (term, kind, groups)
    assert [node.text for node in special.variables] == variables
    assert terms.labels == [name for name in columns[1:] if name not in variables and f"log({name})" not in variables]
    assert terms.intercept and not terms.removed


def test_the_arguments_are_evaluated_on_complete_rows_and_on_new_ones_also_once_loaded(tmp_path):
    data = {"y": [1, 2, 3, 4], "x": [1, 2, 3, None], "g": [7, None, 9, 9], "h": list("abba")}
    design = tc.design("y ~ h + s(center(x), k = n, bs = 'cr') + (1 | g)", data, specials=BOTH, context={"n": 4})
    tc.save(design, tmp_path / "file")
    for own in (design, tc.load(tmp_path / "file")):
        assert own.y.tolist() == [1, 3] and own.columns_by_term == {"(Intercept)": [0], "h": [1]}
        assert [frame.rows() for frame in own.special_values.values()] == [[(-1,), (1,)], [("7",), ("9",)]]
        assert [own.options(special) for special in own.specials] == [{"k": 4, "bs": "cr"}, {}]
        new = {"x": [10, 0], "g": [8.0, None], "h": ["a", "a"]}
        assert [frame.rows() for frame in own.transform_specials(new).values()] == [[(8,), (-2,)], [("8",), (None,)]]
        assert np.isnan(own.transform(new).x[:, 0]).tolist() == [False, True]
        assert not has_fixed_span(own.blueprint)


def test_a_users_fitter_goes_through_the_verbs(tmp_path):
    model = group_means("y ~ x + (1 | g)", DATA)
    assert tc.rmse(model, DATA) < tc.rmse(tc.lm("y ~ x", DATA), DATA) / 3
    assert tc.data_grid(DATA, "x", model=model)["g"].unique().to_list() == [0]  # a level, unlike the median
    assert tc.update(model, ". ~ . + z", data=DATA).formula == "y ~ x + z + (1 | g)"
    tc.save(model, tmp_path / "file")
    assert_close(tc.load(tmp_path / "file").predict(DATA), model.predict(DATA))
    folds = tc.crossv_kfold(DATA, 3, seed=1)
    results = tc.map_models(folds, group_means, "y ~ poly(x, d) + (1 | v)", grid={"d": [1], "v": ["g"]})
    assert tc.select_best(results, tc.rmse).formula == "y ~ poly(x, 1) + (1 | g)"
    assert set(tc.permutation_importance(results, tc.rmse, seed=1)["variable"]) == {"x", "g"}


def test_a_gap_in_a_group_is_named_where_rows_are_not_scored():
    data = DATA.with_columns(g=pl.when(pl.int_range(60) > 0).then("g"))
    with pytest.warns(UserWarning, match="1 rows are not scored.*'g'"):
        tc.map_models(tc.crossv_kfold(data, 3, seed=1), group_means, "y ~ x + (1 | g)").pipe(tc.collect_metrics)


def test_a_workflow_passes_the_groups_by_its_steps():
    data = DATA.with_columns(pl.col("g").cast(pl.String))
    steps = tc.recipe("y ~ .").step_dummy().step_normalize()
    model = tc.workflow(steps, group_means)("y ~ . + (1 | g)", data)
    assert_close(model.predict(data), group_means("y ~ x + z + (1 | g)", data).predict(data))


def test_stepwise_keeps_a_special_term_and_adds_none():
    assert tc.stepwise(group_means)("y ~ . + (1 | g)", DATA).formula == "y ~ x + (1 | g)"
    assert tc.stepwise(group_means, scope="~ .")("y ~ (1 | g)", DATA).formula == "y ~ x + (1 | g)"
    with pytest.raises(ValueError, match="a scope cannot add"):
        tc.stepwise(tc.lm, scope="~ . + s(z)")("y ~ x", DATA)
    with pytest.raises(ValueError, match="a scope cannot add"):
        tc.add1(tc.lm("y ~ x", DATA), "~ . + z + (1 | g)")


@pytest.mark.parametrize(
    ("new", "want"),
    [
        ("~ . * z", "y ~ x + z + x:z + (1 | g) + s(w)"),
        ("~ . - (1|g) + (x | g)", "y ~ x + s(w) + (x | g)"),
        ("~ . - (x + s(w))", "y ~ (1 | g)"),
        ("~ z", "y ~ z"),
    ],
)
def test_update_keeps_what_is_not_subtracted(new, want):
    assert tc.update(tc.reformulate(["(1 | g)", "x", "s(w)"], "y"), new) == want


@pytest.mark.parametrize(("term", "advice"), [("(1 | g)", r"random effect.*factor\(\)"), ("s(z)", r"smooth.*ns\(x")])
@pytest.mark.parametrize("fitter", [tc.lm, tc.glm, tc.knn, tc.rlm, tc.stepwise(tc.lm), tc.design])
def test_other_fitters_refuse_with_advice(fitter, term, advice):
    with pytest.raises(ValueError, match=advice):
        fitter(f"y ~ x + {term}", DATA)


def test_no_shortcut_drops_a_special_term():
    with pytest.warns(UserWarning, match="3 of 6 fits failed.*random effect"):
        tc.map_models(tc.crossv_kfold(DATA, 3, seed=1), tc.lm, ["y ~ ns(x, 3)", "y ~ z + (1 | g)"])
    with pytest.raises(ValueError, match="smooth"):
        tc.caret.train("y ~ x + s(z)", DATA, method="lm", preprocess="center", seed=1)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + 1 | g", "brackets of its own"),
        ("y ~ x:(1 | g)", "interaction"),
        ("y ~ z:s(x)", "interaction"),
        ("y ~ s(x, k = z)", "k must be constant"),
        ("y ~ (1 | h)", "'h'"),
    ],
)
def test_a_misplaced_special_term_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        tc.design(formula, DATA, specials=BOTH)


def test_a_function_called_s_in_context_is_an_ordinary_term(tmp_path):
    own = {"context": {"s": np.sin}}
    model = tc.lm("y ~ s(x) + .", DATA, **own)
    assert list(model.coef) == ["(Intercept)", "s(x)", "x", "z", "g"]
    assert tc.update(model, "~ . - z").formula == "y ~ s(x) + x + g"
    assert "s(x)" in tc.drop1(model, "~ s(x)")["term"] and "s(z)" in tc.add1(model, "~ . + s(z)")["term"]
    assert tc.stepwise(tc.lm, k=10)("y ~ x + g + s(z)", DATA, **own).formula == "y ~ x + g"
    assert "s(x):z" in tc.lm("y ~ s(x) * z", DATA, **own).coef
    folds = tc.crossv_kfold(DATA, 3, seed=1)
    fast, slow = (tc.map_models(folds, tc.lm, ["y ~ z", "y ~ s(x) + z"], sweep=on, **own) for on in (True, False))
    assert_close(tc.collect_metrics(fast)["mean"], tc.collect_metrics(slow)["mean"])
