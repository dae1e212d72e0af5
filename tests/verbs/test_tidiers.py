"""A user's plain model through the verbs, and what fits keep of their data."""

import pickle

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data()
WANT = tc.lm("y ~ x + g", DATA)


class Estimates:
    """Least squares, on public names alone."""

    def __init__(self, formula, data):
        self.formula, self.design = formula, tc.design(formula, data)
        self.beta, (self.rss,), *_ = np.linalg.lstsq(self.design.x, self.design.y)
        self.coef = dict(zip(self.design.names, self.beta, strict=True))

    def predict(self, data):
        return self.design.transform(data).x @ self.beta


class WithErrors(Estimates):
    def __init__(self, formula, data):
        super().__init__(formula, data)
        x = self.design.x
        self.df_test = len(x) - x.shape[1]
        self.vcov = np.linalg.inv(x.T @ x) * self.rss / self.df_test

    def glance(self):
        return {"deviance": self.rss}


def assert_same(got, want):
    assert got.columns == want.columns
    for name in want.select(pl.col(pl.Float64)).columns:
        assert_close(got[name], want[name], 1e-7)


def test_coefficients_alone_give_estimates_and_refuse_the_rest():
    model = Estimates("y ~ x + g", DATA)
    assert_same(tc.tidy(model, exponentiate=True), tc.tidy(WANT, exponentiate=True)["term", "estimate"])
    assert_same(tc.augment(model, DATA), tc.augment(WANT)[:, :-4])
    for call, message in (
        (lambda: tc.tidy(model, 0.9), "no covariance"),
        (lambda: tc.glance(model), r"\.glance"),
        (lambda: tc.augment(model), "pass them as data="),
        (lambda: tc.add_predictions(DATA, model, se=True), r"\.vcov"),
        (lambda: tc.add_residuals(DATA, model, type="pearson"), r"\.residuals"),
    ):
        with pytest.raises(TypeError, match=message):
            call()


@pytest.mark.parametrize(
    "verb", [lambda m: tc.tidy(m, 0.9), tc.vif, lambda m: tc.add_predictions(DATA, m, se=True, interval="confidence")]
)
def test_a_covariance_adds_errors_and_intervals(verb):
    assert_same(verb(WithErrors("y ~ x + g", DATA)), verb(WANT))


def test_a_users_fits_are_stacked():
    mine, own = (tc.fit_with(DATA, fitter, {"m": "y ~ x"}, by="g") for fitter in (WithErrors, tc.lm))
    assert_same(tc.tidy(mine, 0.9), tc.tidy(own, 0.9))
    assert_close(tc.glance(mine)["deviance"], tc.glance(own)["deviance"])
    assert_same(tc.augment(mine), tc.augment(own).drop("hat", "sigma", "cooksd", "std_resid"))


@pytest.mark.parametrize("step", ["step_zv", "step_downsample", "step_upsample"])
def test_the_influence_of_a_workflows_rows_stands_beside_the_raw_rows(step):
    data = DATA.with_columns(DATA["x"].clone().scatter(3, None))
    steps = getattr(tc.recipe("ill ~ x + z"), step)(**({} if step == "step_zv" else {"seed": 1}))
    fits = tc.fit_with(data, tc.workflow(steps, tc.glm), family="binomial", weights="w")
    model = fits["model"][0].unwrap()
    baked = tc.augment(tc.glm("ill ~ x + z", model.recipe.bake(data, training=True), family="binomial", weights="w"))
    want = data.join(baked["z", "cooksd"].unique("z"), on="z", how="left", maintain_order="left")["cooksd"]
    assert_close(tc.augment(fits)["cooksd"], want)
    assert_close(tc.augment(model, data)["cooksd"], want)
    assert tc.augment(model, sample_data(seed=1)).columns[-1] == "resid"


def test_a_model_without_rows_still_reports():
    model = tc.lm("y ~ x + g", DATA, weights="w")
    lean = model.without_rows()
    for verb in (tc.tidy, tc.glance, tc.vif, lambda m: tc.add_predictions(DATA, m, interval="prediction")):
        assert verb(lean).equals(verb(model))
    assert lean.summary() == model.summary()
    assert_same(tc.augment(lean, DATA), tc.augment(model))


def test_the_summary_says_what_its_tables_do_not():
    data = DATA.with_columns(DATA["x"].clone().scatter([0, 1], None))
    text = tc.glm("ill ~ x + I(2 * x)", data, family="quasibinomial").summary()
    assert all(part in text for part in ("2 rows were dropped", "of 'TRUE'", "aliased", "Pearson"))
    assert "on 3 and 56 degrees of freedom" in WANT.summary()


def test_a_weighted_prediction_interval_reads_the_weights_of_new_rows():
    model = tc.lm("y ~ x", DATA, weights="w")
    table = tc.add_predictions({"x": [1, 1], "w": [1, 4]}, model, se=True, interval="prediction")
    own = tc.add_predictions({"x": [1, 1]}, model, interval="confidence")
    t = (own["pred_upper"] - own["pred"]) / table["pred_se"]
    assert_close(
        table["pred_upper"], table["pred"] + t * (table["pred_se"] ** 2 + model.dispersion / table["w"]).sqrt()
    )
    with pytest.warns(UserWarning, match="weight of 1"):
        assert tc.add_predictions({"x": [1]}, model, interval="prediction")["pred_upper"][0] == table["pred_upper"][0]


@pytest.mark.parametrize("fitter", [tc.lm, tc.glm, tc.rlm, tc.glm_nb, tc.multinom])
def test_a_pickle_holds_no_unused_column(fitter):
    data = DATA.with_columns(secret=pl.lit("not for sharing"), n=(pl.col("count") > 2) * 9)
    for model in (fitter("n ~ x", data), tc.fit_with(data, fitter, "n ~ x")["model"][0]):
        assert b"not for sharing" not in (packed := pickle.dumps(model))
        assert tc.tidy(pickle.loads(packed)).equals(tc.tidy(model))


@pytest.mark.parametrize("fitter", [tc.lm, tc.glm, tc.rlm])
def test_editing_the_inputs_changes_no_fit(fitter):
    arrays, knots = {name: DATA[name].to_numpy().copy() for name in ("x", "y", "w")}, np.array([3.0, 6.0])
    formula, args = "y ~ ns(x, knots = inner)", {"weights": "w", "context": {"inner": knots}}
    want, frame = fitter(formula, DATA, **args), pl.DataFrame(arrays)
    fits = fitter(formula, frame, **args), tc.fit_with(frame, fitter, formula, **args)["model"][0]
    verbs = [tc.tidy, tc.glance, lambda model: tc.add_residuals(DATA, model)]
    if fitter is not tc.rlm:
        verbs += [tc.drop1, lambda model: tc.add1(model, "I(x^9)"), lambda model: tc.augment(model)["x", "cooksd"]]
    for array in (*arrays.values(), knots):
        array += 1
    for verb in verbs:
        for fit in fits:
            assert_same(verb(fit), verb(want))
