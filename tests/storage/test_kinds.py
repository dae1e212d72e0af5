"""The table of stored kinds: it is complete, it loses nothing, and it still opens the files of every release."""

import inspect
import json
import zipfile
from functools import cached_property

import numpy as np
import polars as pl
import pytest
from fixtures.record_saved import CURRENT, EXAMPLES, FOLDER, answers, built_in_kinds, data, folds, layout
from helpers import assert_close, quiet, r_data, recorded
from polars.testing import assert_frame_equal
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge

import tidycv as tc
from tidycv.caret.training import Trained
from tidycv.core.stored import BY_NAME, FitKind
from tidycv.fitting.lazy_model import LazyModel
from tidycv.models.boundary.calling import Adapter
from tidycv.models.boundary.model import Forwarding, Model
from tidycv.models.mixed.fit import MixedModel
from tidycv.models.regression.fit import Regression
from tidycv.recipes.step import Change, Rule, Step
from tidycv.storage import migration


class Constant:
    def __init__(self, formula, data):
        self.value = 0.25

    def predict(self, data):
        return [self.value] * len(data)


def at_a_threshold(fitter):
    results = tc.map_models(folds(data()), fitter, "I(y > 12) ~ x")
    return tc.select_best(tc.at_threshold(results, 0.2), tc.accuracy).fit(data())


NEED_TRUST = {
    "estimator": lambda: tc.estimator(LogisticRegression())("ill ~ x + g", data()),
    "regressor": lambda: tc.estimator(Ridge())("y ~ x + g", data()),
    "estimator_fitter": lambda: tc.tuned(tc.estimator(Ridge()), grid={"alpha": [1]}, resampler=folds, metric=tc.mae),
    "conformal_fitter": lambda: tc.conformal(tc.lm, resampler=folds),
    "transform": lambda: tc.recipe("y ~ gappy").step_transform(SimpleImputer(), strategy="median"),
    "transformed_by_name": lambda: (
        tc.recipe("y ~ gappy").step_transform(SimpleImputer().set_output(transform="pandas")).prep(data())
    ),
    "transformed": lambda: NEED_TRUST["transform"]().prep(data()),
    "custom_workflow": lambda: tc.workflow(tc.recipe("y ~ x").step_log("y"), Constant)("y ~ x", data()),
    "custom_classifier": lambda: at_a_threshold(Constant),
}
# State that is left out on purpose, since only fitting needs it, or since it holds the data.
NOT_STORED = {tc.Candidate: {"chosen_on", "defaults"}, Trained: {"resamples"}}


def state_of(thing):
    """All that an object holds, but for what it works out again on demand."""
    if isinstance(thing, tc.Resample):
        return {"data": thing.data, "idx": thing.idx, "scheme": thing.scheme}
    if isinstance(thing, LazyModel):
        return {"candidate": thing.candidate, "train": thing.train}
    thing = thing.without_rows() if isinstance(thing, Regression | MixedModel) else thing
    own = vars(thing)
    cached = {name for name in own if isinstance(getattr(type(thing), name, None), cached_property)}
    left_out = cached - {"root", "dispersion", "statistics", "errors"} | NOT_STORED.get(type(thing), set())
    defaults = {name: value for cls in type(thing).__mro__ for name, value in vars(cls).items() if value in (None, ())}
    defaults = {name: getattr(thing, name) for name in defaults if not name.startswith("__")}
    return {name: value for name, value in (defaults | own).items() if name not in left_out}


def assert_same_state(got, want, where):
    if isinstance(want, dict):
        assert got.keys() == want.keys(), f"{where} has state that is not stored"
        for name in want:
            assert_same_state(got[name], want[name], f"{where}.{name}")
    elif isinstance(want, list | tuple | pl.Series):
        assert type(got) is type(want) and len(got) == len(want), where
        for pair in zip(got, want, strict=True):
            assert_same_state(*pair, where)
    elif isinstance(want, pl.DataFrame):
        assert got.schema == want.schema, where
        assert_same_state(got.to_dict(), want.to_dict(), where)
    elif type(want).__module__.startswith("tidycv") and not isinstance(want, tc.Metric):
        assert isinstance(want, type(got)), where
        assert_same_state(state_of(got), state_of(want), where)
    elif hasattr(want, "toarray"):
        np.testing.assert_array_equal(got.toarray(), want.toarray(), where)
    elif isinstance(want, np.ndarray | float | int | str | set | None):
        np.testing.assert_array_equal(got, want, where)
    else:
        assert type(got) is type(want), where


@pytest.mark.parametrize("name", EXAMPLES | NEED_TRUST)
def test_all_the_state_of_an_object_is_stored(name, reloaded):
    with quiet():
        thing = (EXAMPLES | NEED_TRUST)[name]()
    assert_same_state(reloaded(thing, trust=name in NEED_TRUST), thing, name)


def descendants(cls):
    return {cls}.union(*map(descendants, cls.__subclasses__()))


def test_every_built_in_class_has_a_stored_kind():
    found = set().union(*map(descendants, (Model, Forwarding, Adapter, Step, Change, Rule)))
    own = {cls for cls in found if cls.__module__.startswith("tidycv.") and not inspect.isabstract(cls)}
    lacking = {cls.__name__ for cls in own - {kind.cls for kind in built_in_kinds()}}
    bases = {"Step", "_OnLevels", "_NewLevel", "_Sampling", "WrappedModel", "ChosenModel"}
    bases |= {"LinearPredictorModel", "Coefficients", "MixedEstimates"}
    made_for_each_fit = {"_ModelMatrix", "_Center", "_Scale", "_FindCorrelation", "_Components"}  # by caret's fitter
    assert lacking - bases - made_for_each_fit == {"LazyModel"}, "decorate it with @stored"
    # A LazyModel has none, since its fit is stored in its place.


def test_every_built_in_fitter_is_stored_by_name(reloaded):
    fitters = [thing for thing in vars(tc).values() if inspect.isfunction(thing) and hasattr(thing, "takes_rows")]
    assert len(fitters) >= 7 and reloaded(fitters) == fitters  # if not, decorate it with @stored_fitter


SAMPLES = {
    f"{folder}/{case['file']}": case for folder in ("saved", "saved/format2") for case in recorded(f"{folder}/answers")
}


@pytest.mark.parametrize("file", SAMPLES)
def test_the_files_of_every_release_give_their_answers(file):
    case = SAMPLES[file]
    with quiet():
        got = answers(tc.load(FOLDER.parent / file))
    for name, want in case["answers"].items():
        if any(isinstance(value, str) for value in want):
            assert got[name] == want
        else:
            assert_close(got[name], want)


def test_a_pickle_of_format_1_finds_the_classes_that_have_moved():
    pairs = tc.load(FOLDER / "pickles/format1.tidycv", trust=True)
    assert len(pairs) == 5
    for model, predicted in pairs:
        assert model.predict(data()[:12]).to_list() == pytest.approx(predicted)


def has_default(kind, field):
    if isinstance(kind, FitKind):
        return hasattr(kind.cls, field)
    return inspect.signature(kind.cls).parameters[field].default is not inspect.Parameter.empty


def test_no_stored_name_has_changed_and_each_is_recorded():
    lines = (CURRENT / "kinds.txt").read_text().splitlines()
    assert set(layout()) <= set(lines), "for a new kind or field, run tests/fixtures/record_saved.py"
    for name, _, fields in (line.partition(":") for line in lines):
        kind = BY_NAME[name]
        assert set(fields.split()) <= set(kind.fields), name
        for added in set(kind.fields) - set(fields.split()):
            assert has_default(kind, added), f"older files lack the {added} of {name}"


def test_every_kind_of_format_1_is_migrated_to_a_known_one():
    for name, _, _ in (line.partition(":") for line in (FOLDER / "kinds.txt").read_text().splitlines()):
        assert migration._RENAMED_KINDS.get(name, name) in BY_NAME


def test_every_kind_is_in_a_fixture_unless_it_holds_a_pickle(path):
    tc.save([make() for make in NEED_TRUST.values()], path)
    seen = set()
    for file in [*CURRENT.glob("*.tidycv"), path]:
        with zipfile.ZipFile(file) as archive:
            json.loads(
                archive.read("object.json"), object_hook=lambda node: seen.add("fields" in node and node["kind"])
            )
    assert {kind.name for kind in built_in_kinds()} - seen == set(), (
        "add an example to tests/fixtures/record_saved.py, and run it"
    )


@pytest.mark.parametrize("name", NEED_TRUST)
def test_only_the_foreign_part_is_pickled_and_it_needs_trust(name, path):
    tc.save(NEED_TRUST[name](), path)
    with pytest.raises(ValueError, match=r"saved.tidycv holds '\w+' as a pickle.*trust=True"):
        tc.load(path)
    if name != "estimator_fitter":  # its metric is a function of ours
        assert b"tidycv.models" not in path.read_bytes() and b"tidycv.recipes" not in path.read_bytes()


FAMILIES = [
    *(("y", family, link) for family in ("gaussian", "Gamma") for link in ("identity", "log", "inverse", "sqrt")),
    *(("y", "inverse.gaussian", link) for link in ("1/mu^2", "log")),
    *(("count", family, "log") for family in ("poisson", "quasipoisson")),
    *(("ill", "binomial", link) for link in ("logit", "cloglog", "cauchit")),
    ("cbind(count, round(x))", "quasibinomial", "logit"),
]


@pytest.mark.parametrize(("response", "family", "link"), FAMILIES)
def test_a_loaded_glm_reports_as_the_fitted_one_does(response, family, link, reloaded):
    fit = tc.glm(f"{response} ~ z + g", data(), family=family, link=link)
    back = reloaded(fit)
    assert back.summary() == fit.summary() and repr(back) == repr(fit)
    for report in (tc.tidy, tc.glance, lambda model: tc.add_predictions(data(), model, interval="confidence")):
        assert_frame_equal(report(back), report(fit), check_exact=True)


@pytest.mark.parametrize("name", ["lm", "lm_dot", "lm_context", "lm_aliased", "lm_wide", "glm_nb"])
def test_a_call_that_needs_the_rows_asks_for_them(name, reloaded):
    fit, rows = EXAMPLES[name](), data()["x", "g", "y", "w", "z"] if name == "lm_dot" else data()
    back = reloaded(fit)
    assert back.entangled == fit.entangled
    with pytest.raises(ValueError, match="data"):
        tc.augment(back)
    assert_frame_equal(tc.augment(back, rows), tc.augment(fit))
    assert_frame_equal(tc.anova(back.with_rows(rows)), tc.anova(fit))


@pytest.mark.parametrize("name", ["lm", "glm", "glm_nb", "rlm", "glmnet", "original_scale"])
def test_a_regression_holds_no_training_value(name, path):
    tc.save(EXAMPLES[name](), path)
    content = path.read_bytes()
    assert sum(value.tobytes() in content for value in data()["z"].to_numpy()) <= 2  # a spline's boundary knots


def test_every_recorded_formula_predicts_the_same_once_loaded(reloaded):
    with quiet():
        cases = [case for case in recorded("formulas") if "coef" in case]  # R refuses the others
        pairs = [(tc.lm(case["formula"], rows := r_data(case["data"])), rows) for case in cases]
        for back, (fit, rows) in zip(reloaded([fit for fit, _ in pairs]), pairs, strict=True):
            assert back.coef == fit.coef and back.predict(rows).equals(fit.predict(rows)), fit.formula


def test_a_formula_keeps_all_the_digits_of_its_numbers(reloaded):
    fit = tc.lm("y ~ I(x >= 0.30000000000000004)", {"x": [0, 0.3, 1, 2], "y": [1, 1, 5, 5]})
    assert_close(reloaded(fit).predict({"x": [0.3, 0.1 + 0.2]}), [1, 5])


def test_only_the_context_that_a_formula_uses_is_stored(reloaded):
    context = {"k": 2, "unused": print, "x": Constant}
    assert reloaded(tc.lm("y ~ I(x^k)", data(), context=context)).blueprint.context == {"k": 2}
    fit = tc.lm("y ~ twice(x)", data(), context={"twice": lambda x: 2 * x})
    assert reloaded(fit, trust=True).predict(data()).equals(fit.predict(data()))


def test_a_family_of_statsmodels_needs_trust(reloaded):
    from statsmodels.genmod.families import Tweedie

    fit = tc.glm("y ~ x", data(), family=Tweedie(var_power=1.5))
    assert_frame_equal(tc.tidy(reloaded(fit, trust=True)), tc.tidy(fit))
    with pytest.raises(ValueError, match="Tweedie"):
        reloaded(fit)


def test_common_selectors_are_data_and_any_other_needs_trust(reloaded):
    cs = pl.selectors
    common = [cs.numeric(), ~cs.string(), cs.ends_with("a", "b") | cs.float() & cs.contains("."), cs.exclude("a")]
    assert list(map(str, reloaded(common))) == list(map(str, common))
    assert str(reloaded(cs.by_index(1), trust=True)) == str(cs.by_index(1))
    with pytest.raises(ValueError, match="trust=True"):
        reloaded(cs.by_index(1))
