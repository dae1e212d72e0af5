import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, sample_data

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 3, seed=1)


@pytest.mark.parametrize(
    ("name", "back"), [("log", np.exp), ("log1p", np.expm1), ("sqrt", np.square), ("log10", lambda v: 10**v)]
)
def test_original_scale_is_duans_smearing(name, back):
    inner = tc.lm(f"{name}(y) ~ x", DATA)
    fitted, residuals = inner.predict(DATA).to_numpy(), tc.add_residuals(DATA, inner)["resid"].to_numpy()
    model = tc.original_scale(tc.lm)(f"{name}(y) ~ x", DATA)
    assert_close(model.predict(DATA), back(fitted[:, None] + residuals).mean(axis=1))
    assert model.response(DATA).equals(DATA["y"])


def test_original_scale_needs_a_known_transformation():
    with pytest.raises(ValueError, match=r"log\(y\)"):
        tc.original_scale(tc.lm)("log(y, 3) ~ x", DATA)


class Fixed:
    def __init__(self, predict):
        self.predict = predict


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (lambda data: [1.0], "wrong length"),
        (lambda data: ["a"] * len(data), "gave text"),
        (lambda data: np.ones((len(data), 2)), "one value per row"),
        (lambda data: None, "one value per row"),
        (lambda data: [{}] * len(data), "numbers or classes"),
    ],
)
def test_bad_predictions_cost_their_own_row(predict, message):
    def fitter(formula, data):
        return Fixed(predict) if DATA["x"][0] not in data["x"] else tc.lm(formula, data)

    with pytest.warns(UserWarning, match=f"1 of 3 fits failed.*{message}"):
        results = tc.map_models(FOLDS, fitter, "y ~ x")
    assert results["predictions"].is_null().equals(results["error"].is_not_null())


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        np.array,
        pl.Series,
        lambda v: pl.DataFrame({"p": v}),
        lambda v: v.to_pandas(),
        lambda v: v.to_numpy()[:, None],
    ],
)
def test_predictions_may_come_in_any_container(wrap):
    results = tc.map_models(FOLDS, lambda formula, data: Fixed(lambda new: wrap(new["x"])), "log(y) ~ anything[goes]")
    assert predicted(results).equals(DATA["x"])
    assert_close(predicted(results, "truth"), DATA["y"].log())


def test_a_custom_classifier_gives_classes_or_the_second_ones_probability():
    data = DATA.with_columns(state=pl.when("ill").then(pl.lit("yes")).otherwise(pl.lit("no")))
    folds = tc.crossv_kfold(data, 3, seed=1)
    own = tc.map_models(folds, tc.glm, "state ~ z", family="binomial")
    for kind in ("response", "class"):

        def fitter(formula, train, kind=kind):
            return Fixed(lambda new: tc.glm(formula, train, family="binomial").predict(new, kind))

        results = tc.map_models(folds, fitter, "state ~ z")
        assert predicted(results).equals(predicted(own))
        assert predicted(results, "prob").null_count() == (0 if kind == "response" else 60)
