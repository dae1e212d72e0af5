"""Every verb on every model, bare and in every wrapper, fitted and loaded: the right answer, or a clear refusal.

A new model or wrapper joins by one line in `MODELS` or `WRAPPERS`.
"""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge

import tidycv as tc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DATA = sample_data(90).select(
    "x", "z", "g", "y", "w", n=pl.col("count") ** 2, ill=pl.when("ill").then(pl.lit("yes")).otherwise(pl.lit("no"))
)
DATA = DATA.with_columns(site=(pl.col("y").rank("ordinal") + 15 * pl.col("w").rank("ordinal").mod(3)) // 12)
NEW = DATA[::7]


class Bare:
    """A user's model with nothing but `predict`."""

    def __init__(self, formula, data):
        self._fit = tc.lm(formula, data)

    def predict(self, data):
        assert isinstance(data, pl.DataFrame)
        return self._fit.predict(data).to_list()


class Whole:
    """A user's least squares, with every capability that the manual lists."""

    def __init__(self, formula, data):
        assert isinstance(data, pl.DataFrame)
        self.formula, self.design = formula, tc.design(formula, data)
        x, y = self.design.x, self.design.y
        beta = np.linalg.lstsq(x, y)[0]
        self.squares, self.df_test = ((y - x @ beta) ** 2).sum(), len(y) - len(beta)
        self.coef = dict(zip(self.design.names, beta, strict=True))
        self.vcov = np.linalg.inv(x.T @ x) * self.squares / self.df_test

    def predict(self, data):
        return self.design.transform(data).x @ list(self.coef.values())

    def glance(self):
        n = len(self.design.y)
        log_lik = -n / 2 * (np.log(2 * np.pi * self.squares / n) + 1)
        return {"nobs": n, "log_lik": log_lik, "aic": 2 * (len(self.coef) + 1 - log_lik)}

    def refit(self, formula, data):
        return Whole(formula, data)


class Votes:
    """A user's classifier, whose columns of probabilities are in the wrong order."""

    def __init__(self, formula, data):
        self._fit = tc.glm(formula, data, family="binomial")

    def predict(self, data):
        return self._fit.predict(data, "class").to_list()

    def probabilities(self, data):
        return self._fit.predict(data, "prob")["yes", "no"]


@tc.stored("tests.copied")
@dataclass(eq=False, repr=False)
class CopiedModel(tc.WrappedModel):
    """A user's wrapper, which hands on rows of its own making."""

    def rows_in(self, data):
        return data.with_columns(unused=pl.col("x"))

    def rewrap(self, fitter):
        return Copied(fitter)


@dataclass(repr=False)
class Copied(tc.Wrapper):
    fitter: object

    def __call__(self, formula, data, **args):
        return CopiedModel(self.fit_inner(formula, data.with_columns(unused=1), args))


# What each model offers besides predicting and scoring. It must refuse all else.
ESTIMATES = "tidy glance"
COVARIANCE = f"{ESTIMATES} wald effects"
LIKELIHOOD = "update anova drop1 add1"
REGRESSION = f"{COVARIANCE} {LIKELIHOOD} vif bands profile robust clustered pearson influence diagnostics"
MIXED = f"{COVARIANCE} {LIKELIHOOD} vif bands pearson influence diagnostics"

MODELS = {
    "lm": (tc.lm, "y", REGRESSION),
    "glm": (partial(tc.glm, family="binomial"), "ill", f"{REGRESSION} classes"),
    "glm_nb": (tc.glm_nb, "n", REGRESSION),
    "regsubsets": (partial(tc.regsubsets, size=2), "y", REGRESSION.replace("update", "").replace("add1", "")),
    "gam": (tc.gam, "y", f"{COVARIANCE} update vif bands pearson influence diagnostics"),
    "rlm": (tc.rlm, "y", f"{COVARIANCE} update vif bands"),
    "multinom": (tc.multinom, "ill", f"{COVARIANCE} {LIKELIHOOD} classes"),
    "lmer": (tc.lmer, "y", MIXED),
    "glmer": (partial(tc.glmer, family="binomial"), "ill", f"{MIXED} classes"),
    "glmnet": (partial(tc.glmnet, penalty=0.01), "y", ESTIMATES),
    "knn": (tc.knn, "ill", "classes"),
    "regressor": (tc.estimator(Ridge()), "y", ""),
    "classifier": (tc.estimator(LogisticRegression()), "ill", "classes"),
    "a user's bare model": (Bare, "y", ""),
    "a user's whole model": (Whole, "y", f"{COVARIANCE} {LIKELIHOOD} vif bands"),
    "a user's classifier": (Votes, "ill", "classes"),
}


def formula_for(name, response=None):
    return f"{response or MODELS[name][1]} ~ x + z" + (" + (1 | site)" if name.endswith("lmer") else "")


def folds(rows):
    return tc.crossv_kfold(rows, 2, seed=1)


def chosen_by(metric, fitter, formula, data, change=lambda results: results):
    return tc.select_best(change(tc.map_models(folds(data), fitter, formula)), metric).fit(data)


def metric_for(response):
    return tc.accuracy if response == "ill" else tc.rmse


def in_a_workflow(fitter, formula, response):
    return tc.workflow(tc.recipe(f"{response} ~ x + z + w + g").step_impute_median(), fitter)(formula, DATA)


def tuned(fitter, formula, response):
    grid = {"power": [1]}
    written = formula.replace("+ z", "+ z^power")  # which is z
    return tc.tuned(fitter, grid=grid, resampler=folds, metric=metric_for(response))(written, DATA)


def at_one_half(fitter, formula, response):
    return chosen_by(tc.accuracy, fitter, formula, DATA, partial(tc.at_threshold, thresholds=0.5))


# How each wrapper makes a model that equals the bare one, and what a model must offer to go inside it.
WRAPPERS = {
    "workflow": (in_a_workflow, ""),
    "tuned": (tuned, ""),
    "stepwise": (lambda fitter, formula, _: tc.stepwise(fitter, k=0)(formula, DATA), "add1"),
    "threshold": (at_one_half, "classes"),
    "conformal": (lambda fitter, formula, _: tc.conformal(fitter, resampler=folds)(formula, DATA), ""),
    "caret": (lambda fitter, formula, _: tc.caret.train(formula, DATA, method=fitter, seed=1, control=ONCE), ""),
    "a results frame": (lambda fitter, formula, _: tc.fit_with(DATA, fitter, formula)["model"][0], ""),
    "a user's wrapper": (lambda fitter, formula, _: Copied(fitter)(formula, DATA), ""),
}
ONCE = tc.caret.train_control("none")


def numbers(table):
    return table.select(pl.selectors.numeric()).to_numpy().astype(float).ravel()


def response_of(model):
    return tc.add_predictions(NEW, model, type="response")["pred"].to_numpy()


def truth_of(name):
    return (NEW[name] == "yes" if name == "ill" else NEW[name]).cast(pl.Float64).to_numpy()


def residuals(model, response):
    found = tc.add_residuals(NEW, model)["resid"]
    assert_close(found, truth_of(response) - response_of(model))
    return found


def score(model, response):
    found = (tc.brier if response == "ill" else tc.mse)(model, NEW)
    assert found == pytest.approx(np.mean((truth_of(response) - response_of(model)) ** 2))
    return [found]


def classes(model, response):
    table = tc.add_predictions(NEW, model, type="prob")
    assert_close(table["pred_yes"], response_of(model))
    is_yes = tc.add_predictions(NEW, model, type="class")["pred"].cast(str) == "yes"
    assert (is_yes == (table["pred_yes"] > 0.5)).all()
    return [*is_yes, *tc.confusion_matrix(model, NEW)["n"]]


def bands(model, response):
    table = tc.add_predictions(NEW, model, se=True, interval="confidence")
    assert_close(table["pred"], response_of(model))
    assert table["pred"].is_between(table["pred_lower"], table["pred_upper"], "none").all()
    return numbers(table)


def wald(model, response):
    table = tc.tidy(model, 0.9)
    assert_close(table["std_error"], np.sqrt(np.diag(model.vcov)))
    return numbers(table)


def update(model, response):
    smaller = tc.update(model, ". ~ . - z", data=DATA)
    assert "z" not in tc.tidy(smaller)["term"]
    return response_of(smaller)


def drop1(model, response):
    table = tc.drop1(model, data=DATA)
    assert table["term"].to_list() == ["<none>", "x", "z"] and table["df"].to_list() == [None, 1, 1]
    return numbers(table)


def influence(model, response):
    table = tc.augment(model, DATA)
    if "hat" not in table.columns:
        raise tc.NotOffered("augment gives no influence for this model, and needs none")
    assert table["hat"].sum() == pytest.approx(3) or "|" in model.formula  # random effects add to it
    return table["hat"]


def curve(model, response):
    plot = tc.plot_fit(model, DATA, "x", interval=None)
    return plot.layers[-1].stat.params["curve"](np.arange(len(DATA)))["y"]


def dependence(model, response):
    found = tc.partial_dependence(model, NEW, "x", grid=[4.0])["estimate"]
    assert_close(found, [tc.add_predictions(NEW.with_columns(x=4.0), model, type="response")["pred"].mean()])
    return found


def effects(model, response):
    table = tc.marginal_effects(model, NEW, "z")
    if table["std_error"].has_nulls():
        raise tc.NotOffered("marginal_effects gives null errors for this model, which has no covariance")
    return numbers(table)


COMMON = {
    "dependence": dependence,
    "predict": lambda model, _: response_of(model),
    "residuals": residuals,
    "score": score,
    "grid": lambda model, _: [tc.data_grid(DATA, x=[1], model=model)["z"][0]],
    "curve": curve,
}
OFFERED = {
    "classes": classes,
    "bands": bands,
    "tidy": lambda model, _: numbers(tc.tidy(model)),
    "wald": wald,
    "effects": effects,
    "glance": lambda model, _: numbers(tc.glance(model)),
    "vif": lambda model, _: numbers(tc.vif(model)),
    "profile": lambda model, _: numbers(tc.tidy(model, conf_method="profile", data=DATA)),
    "robust": lambda model, _: numbers(tc.tidy(model, vcov="HC3", data=DATA)),
    "clustered": lambda model, _: numbers(tc.tidy(model, cluster=np.arange(90) % 15, data=DATA)),
    "pearson": lambda model, _: tc.add_residuals(NEW, model, type="pearson")["resid"],
    "influence": influence,
    "diagnostics": lambda model, _: tc.plot_diagnostics(model, DATA).data["y"],
    "update": update,
    "anova": lambda model, _: numbers(tc.anova(model, data=DATA)),
    "drop1": drop1,
    "add1": lambda model, _: numbers(tc.add1(model, "~ . + g", data=DATA)),
}
SLOW = {"curve", "diagnostics"}


def answers(model, response, verbs):
    """What each verb gives, or None where it refuses."""
    found = {}
    for verb in verbs:
        try:
            found[verb] = list((COMMON | OFFERED)[verb](model, response))
        except tc.NotOffered as refusal:
            assert len(str(refusal).split()) > 8, f"{verb} does not say what it needs"
            found[verb] = None
    return found


@cache
def bare_answers(name):
    fitter, response, _ = MODELS[name]
    model = fitter(formula_for(name), DATA)
    if not hasattr(model, "formula"):  # a results frame knows it
        model = tc.fit_with(DATA, fitter, formula_for(name))["model"][0]
    return answers(model, response, COMMON | OFFERED)


def reloaded(model, tmp_path):
    tc.save(model, tmp_path / "model")
    return tc.load(tmp_path / "model", trust=True)


def assert_same_answers(found, wanted, may_refuse=()):
    for verb, values in found.items():
        if values is None:
            assert wanted[verb] is None or verb in may_refuse, f"{verb} is refused"
        else:
            assert wanted[verb] is not None, f"{verb} is not refused"
            assert_close(values, wanted[verb], 1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_answers_what_it_offers_and_refuses_the_rest(name, tmp_path):
    fitter, response, offers = MODELS[name]
    model = fitter(formula_for(name), DATA)
    verbs = [*COMMON, *OFFERED] if hasattr(model, "formula") else [verb for verb in OFFERED if verb != "classes"]
    for fit in (model, reloaded(model, tmp_path)):
        found = answers(fit, response, verbs)
        assert {verb for verb in verbs if found[verb] is not None} == {*COMMON, *offers.split()} & set(verbs)
        assert_same_answers(found, bare_answers(name) | {"update": found["update"]})


PAIRS = [(name, wrapper) for name in MODELS for wrapper, (_, needs) in WRAPPERS.items() if needs in MODELS[name][2]]
PAIRS = [(name, wrapper) for name, wrapper in PAIRS if wrapper != "conformal" or "classes" not in MODELS[name][2]]


@pytest.mark.parametrize(("name", "wrapper"), PAIRS)
def test_a_wrapper_that_changes_nothing_changes_no_answer(name, wrapper, tmp_path):
    fitter, response, offers = MODELS[name]
    model = WRAPPERS[wrapper][0](fitter, formula_for(name), response)
    # Only a results frame can refit any model, and only a regression can tell if a recipe's rows are its own.
    may_refuse = ["update"] if "update" not in offers or (wrapper == "workflow" and "robust" not in offers) else []
    may_refuse += ["update"] * (wrapper == "conformal")  # its errors would be those of the old model
    # A fit from a results frame can always be updated, and has influence only without data=.
    verbs = [verb for verb in COMMON | OFFERED if verb not in ("influence", "update") or wrapper != "a results frame"]
    assert_same_answers(answers(model, response, verbs), bare_answers(name), may_refuse)
    if wrapper != "a results frame":
        found = answers(reloaded(model, tmp_path), response, [verb for verb in verbs if verb not in SLOW])
        assert_same_answers(found, bare_answers(name), may_refuse)


@pytest.mark.parametrize("name", [name for name, (_, response, _) in MODELS.items() if response == "y"])
def test_original_scale_changes_the_predictions_and_no_report(name, tmp_path):
    fitter = MODELS[name][0]
    inner, model = (
        fitter(formula_for(name, "log(y)"), DATA),
        tc.original_scale(fitter)(formula_for(name, "log(y)"), DATA),
    )
    smearing = np.mean(DATA["y"].to_numpy() / np.exp(np.array(inner.predict(DATA))))
    reports = [verb for verb in OFFERED if verb not in ("update", "bands", "effects", "pearson", *SLOW)]
    for fit in (model, reloaded(model, tmp_path)):
        found = answers(fit, "y", [*COMMON, "bands", "effects", "pearson"])
        assert_close(found["predict"], smearing * np.exp(response_of(inner)))
        assert [verb for verb, values in found.items() if values is None] == ["bands", "effects", "pearson"]
        assert_same_answers(answers(fit, "y", reports), answers(inner, "y", reports))


def test_likelihood_ratios_are_those_of_the_refits():
    gappy = DATA.with_columns(pl.when(pl.col("x") > 2).then("z"))
    full, rows = Whole("y ~ x + z", gappy), gappy.drop_nulls()
    rise = 2 * (full.glance()["log_lik"] - Whole("y ~ x", rows).glance()["log_lik"])
    want = [1, rise, stats.chi2.sf(rise, 1)]
    for table in (tc.drop1(full, data=gappy), tc.anova(full, data=gappy), tc.anova(Whole("y ~ x", rows), full)):
        assert_close(table["df", "statistic", "p_value"].row(-1), want)
    with pytest.warns(UserWarning, match="new terms have gaps"):
        assert_close(tc.add1(Whole("y ~ x", gappy), "z", data=gappy)["df", "statistic", "p_value"].row(-1), want)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda full: tc.drop1(full, data=DATA[1:]), "not the rows"),
        (lambda full: tc.drop1(full), "pass them as data="),
        (lambda full: tc.anova(Whole("y ~ x", DATA[1:]), full), "different rows"),
        (lambda full: tc.anova(Whole("w ~ x", DATA), full), "different responses"),
        (
            lambda full: tc.anova(Whole("y ~ x", DATA.with_columns(pl.col("y").reverse())), full, data=DATA),
            "not the rows",
        ),
        (
            lambda _: tc.anova(tc.multinom("g ~ x", DATA, weights="w"), tc.multinom("g ~ x + z", DATA)),
            "different weights",
        ),
    ],
)
def test_likelihoods_that_cannot_be_compared_are_refused(job, message):
    with pytest.raises(tc.InputError, match=message):
        job(Whole("y ~ x + z", DATA))


def test_a_users_wrapper_inside_a_workflow_gets_the_predictors_too():
    assert tc.rmse(in_a_workflow(Copied(tc.lm), "y ~ x", "y"), NEW) == pytest.approx(tc.rmse(tc.lm("y ~ x", DATA), NEW))


def test_a_wrapper_that_changes_the_predictions_passes_on_nothing_that_would_mislead():
    class Same(tc.WrappedModel):
        def predictions_out(self, values):
            return values

    inner = tc.glm("ill ~ x", DATA, family="binomial")
    assert_close(Same(inner).predict(NEW), inner.predict(NEW))
    assert not hasattr(Same(inner), "fitted")
    with pytest.raises(tc.NotOffered, match="link"):
        Same(tc.glm("n ~ x", DATA, family="poisson")).predict(NEW, "link")


def test_a_model_that_chose_its_terms_is_refitted_by_its_own_formula():
    fits = tc.fit_with(DATA, lambda formula, data: Whole("y ~ x", data), "y ~ x + z")
    assert tc.drop1(fits)["term"].to_list() == ["<none>", "x"]
