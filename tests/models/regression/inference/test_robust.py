from helpers import assert_close, cases, fitter_of, quiet, r_data

import tidycv as tc


@cases("clusters")
def test_two_way_errors_are_rs_and_null_where_its_variance_is_negative(case):
    model = fitter_of(case)(case["formula"], r_data("mtcars"), **case["args"])
    with quiet():
        table = tc.tidy(model, cluster=case["cluster"])
    assert_close(table["std_error"], [variance**0.5 if variance > 0 else None for variance in case["variances"]], 1e-6)
