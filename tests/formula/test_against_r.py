import numpy as np
import pytest
from helpers import assert_close, cases, quiet, r_data

import tidycv as tc


@cases("formulas")
def test_formula_gives_rs_names_coefficients_and_predictions(case):
    data = r_data(case["data"])
    train = data.filter(np.arange(1, len(data) + 1) % 5 != 0)
    if "error" in case:
        with quiet(), pytest.raises(ValueError):
            tc.lm(case["formula"], train)
        return
    with quiet():
        model = tc.lm(case["formula"], train)
        predictions = model.predict(data[case["new"]], unseen="null")
    assert (list(model.coef), model.nobs) == (case["names"], case["nobs"])
    assert_close(model.coef.values(), case["coef"], 1e-5)
    if case["pred"]:
        # In an aliased fit, R calls a row of zeros inestimable, because its test is 0 < 0.
        wanted = [0 if want is None and got == 0 else want for got, want in zip(predictions, case["pred"], strict=True)]
        assert_close(predictions, wanted, 1e-6)
