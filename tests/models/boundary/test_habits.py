import pytest
from helpers import sample_data

import tidycv as tc

DATA = sample_data()
MODEL = tc.lm("y ~ x", DATA)


@pytest.mark.parametrize("fitter", [tc.lm, tc.glm, tc.rlm, tc.glm_nb, tc.multinom])
@pytest.mark.parametrize(
    ("name", "pointer"),
    [
        ("subset", "filter"),
        ("contrasts", r"C\(g"),
        ("na.action", "drops"),
        ("na_action", "drops"),
        ("offset", "formula"),
    ],
)
def test_an_argument_of_rs_fitters_gets_a_pointer(fitter, name, pointer):
    with pytest.raises(TypeError, match=pointer):
        fitter("y ~ x", DATA, **{name: 1})
    with pytest.raises(TypeError, match=pointer):
        tc.map_models(tc.crossv_kfold(DATA, 2, seed=1), fitter, "y ~ x", **{name: 1})


@pytest.mark.parametrize(
    ("call", "pointer"),
    [
        (lambda: MODEL.predict(DATA, interval="confidence"), "add_predictions"),
        (lambda: MODEL.predict(newdata=DATA), "as data"),
        (lambda: tc.knn("y ~ x", DATA).predict(DATA, se_fit=True), "se=True"),
        (lambda: tc.tidy(MODEL, conf_int=True), "conf_level"),
        (lambda: tc.drop1(MODEL, test="F"), "leave it out"),
        (lambda: tc.update(MODEL, subset=[1]), "filter"),
        (lambda: tc.glmnet("y ~ x", DATA, penalty=1, alpha=0), "mixture="),
        (lambda: tc.glmnet("y ~ x", DATA, **{"lambda": 1}), "penalty="),
        (lambda: tc.lm("y ~ x", DATA, wieghts="w"), "wieghts"),
    ],
)
def test_an_argument_of_rs_verbs_gets_a_pointer(call, pointer):
    with pytest.raises(TypeError, match=pointer):
        call()


def test_a_fitter_may_have_an_argument_of_such_a_name():
    fits = tc.fit_with(DATA, lambda formula, data, subset: tc.lm(formula, data[subset]), "y ~ x", subset=[0, 1, 2])
    assert tc.glance(fits)["nobs"].item() == 3
