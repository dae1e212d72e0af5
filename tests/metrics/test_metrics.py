import numpy as np
import polars as pl
import pytest
from helpers import assert_close, cases, r_data, recorded, sample_data
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

import tidycv as tc

DATA = sample_data()


def _correlation(y, p, sample_weight):
    covariance = np.cov(y, p, aweights=sample_weight)
    return covariance[0, 1] ** 2 / covariance.diagonal().prod()


NUMERIC = [
    (tc.mse, sk.mean_squared_error),
    (tc.rmse, sk.root_mean_squared_error),
    (tc.mae, sk.mean_absolute_error),
    (tc.mape, sk.mean_absolute_percentage_error),
    (tc.rsae, lambda y, p, **w: sk.mean_absolute_error(y, p, **w) / sk.mean_absolute_error(y, 0 * p, **w)),
    (tc.rsquare, sk.r2_score),
    (tc.rsquare_cor, _correlation),
    (tc.deviance_gamma, sk.mean_gamma_deviance),
    (tc.deviance_poisson, sk.mean_poisson_deviance),
    *(
        (tc.deviance_tweedie(q), lambda y, p, q=q, **w: sk.mean_tweedie_deviance(y, p, power=q, **w))
        for q in (-1, 0, 1.5, 3)
    ),
]
PROBABILITY = [
    (tc.average_precision, sk.average_precision_score),
    (tc.log_loss, sk.log_loss),
    (tc.brier, sk.brier_score_loss),
    (tc.roc_auc, sk.roc_auc_score),
]
CLASS = [
    (tc.accuracy, sk.accuracy_score),
    (tc.kappa, sk.cohen_kappa_score),
    (tc.precision, sk.precision_score),
    (tc.recall, sk.recall_score),
    (tc.specificity, lambda y, p, **w: sk.recall_score(y, p, pos_label=False, **w)),
    (tc.f1, sk.f1_score),
    (tc.mcc, sk.matthews_corrcoef),
    (tc.bal_accuracy, sk.balanced_accuracy_score),
]


@pytest.mark.parametrize(
    ("metric", "reference"), NUMERIC + PROBABILITY + CLASS, ids=lambda value: getattr(value, "name", "")
)
@given(seed=st.integers(0, 999), weighted=st.booleans())
@settings(max_examples=6)
@pytest.mark.filterwarnings("ignore:.*rows are not scored")
def test_every_way_of_scoring_matches_scikit_learn(metric, reference, seed, weighted):
    response = "y" if metric.needs == "numeric" else "ill"
    data = sample_data(200, seed).with_columns(
        pl.when(pl.int_range(200) % 9 > 0).then("z"), pl.when(pl.int_range(200) % 7 > 0).then(response)
    )
    results = tc.map_models(tc.crossv_manual(data, [(range(100), range(100, 200))]), tc.knn, f"{response} ~ x + z", k=4)
    model, test = results["model"][0], data[100:]
    test = test.with_columns(p=model.predict(test, "prob")["TRUE"] if metric.needs == "prob" else model.predict(test))
    whole = test.drop_nulls()
    want = reference(
        whole[response].to_numpy(), whole["p"].to_numpy(), sample_weight=whole["w"].to_numpy() if weighted else None
    )
    metric = metric.weighted("w") if weighted else metric
    grouped = (
        pl.concat([test.with_columns(copy=copy) for copy in (1, 2)])
        .group_by("copy")
        .agg(metric.expr(response, pl.col("p")))
    )
    got = [
        metric(model, test),
        tc.add_metrics(results, metric)[metric.name][0],
        test.select(metric.expr(response, "p")).item(),
    ]
    assert_close([*got, *grouped[metric.name]], [want] * 5)


@pytest.mark.parametrize("kind", ["plain", "weighted"])
def test_three_classes_match_yardstick(kind):
    (r,) = recorded("classes")
    prob = pl.DataFrame(dict(zip("abc", r["prob"], strict=True))).to_struct()
    table = pl.DataFrame({"truth": r["truth"], "class": r["pred"], "prob": prob, "w": r["weight"]})
    for name, want in r[kind].items():
        metric = getattr(tc, name)
        assert table.select(
            metric.expr("truth", metric.needs, "w" if kind == "weighted" else None)
        ).item() == pytest.approx(want), name


@cases("judged")
def test_rank_and_class_metrics_match_yardstick(case):
    prob = pl.DataFrame(dict(zip("abcd", case["prob"], strict=False)))
    prob = prob["b"] if case["n"] == 2 else prob.to_struct()
    table = pl.DataFrame({"truth": case["truth"], "class": case["pred"], "prob": prob, "w": case["weight"] or 1})
    for name, want in case["scores"].items():
        metric = getattr(tc, name).for_event("b") if case["n"] == 2 else getattr(tc, name)
        got = table.select(metric.expr("truth", metric.needs, case["weight"] and "w")).item()
        assert got == pytest.approx(want), name


def test_qae_is_modelrs():
    cars = r_data("mtcars")
    assert_close(tc.qae(tc.lm("mpg ~ wt", cars), cars).values(), recorded("others")[0]["qae"])


def test_degenerate_rows_give_null_not_a_number():
    line, logistic = tc.lm("y ~ x", DATA), tc.glm("ill ~ z", DATA, family="binomial")
    assert tc.rsquare(line, DATA.with_columns(y=0.1)) is None
    assert tc.rsquare_cor(tc.lm("y ~ 1", DATA), DATA) is None
    healthy = DATA.with_columns(ill=False, z=-9)
    assert [metric(logistic, healthy) for metric in (tc.roc_auc, tc.recall, tc.precision, tc.kappa, tc.f1)] == [
        None
    ] * 5
    assert [metric(logistic, healthy) for metric in (tc.mcc, tc.bal_accuracy, tc.pr_auc)] == [None] * 3
    assert (tc.accuracy(logistic, healthy), tc.specificity(logistic, healthy)) == (1, 1)
    assert tc.f1(logistic, healthy.with_columns(ill=True)) == 0


def test_an_expression_reads_true_as_one_and_refuses_what_is_no_class_or_probability():
    table = pl.DataFrame({"y": [True, False], "class": [1, 0], "score": [2.5, -1], "word": ["yes", "no"]})
    assert table.select(tc.accuracy.expr("y", "class")).item() == 1
    for expr in (tc.brier.expr("y", "score"), tc.accuracy.expr("y", "score"), tc.accuracy.expr("word", "class")):
        with pytest.raises((ValueError, TypeError)):
            table.select(expr)


def test_numbers_for_a_zero_one_response_score_as_probabilities_even_beside_a_classifier():
    folds = tc.crossv_kfold(DATA.with_columns(pl.col("ill").cast(int)), 3, seed=1)
    share, logistic = (
        tc.map_models(folds, tc.knn, "ill ~ z"),
        tc.map_models(folds, tc.glm, "ill ~ z", family="binomial"),
    )
    apart = [tc.collect_metrics(results, tc.brier, tc.rmse, tc.accuracy)["mean"] for results in (share, logistic)]
    both = pl.concat([share, logistic], how="vertical_relaxed")
    assert_close(tc.collect_metrics(both, tc.brier, tc.rmse, tc.accuracy)["mean"], pl.concat(apart))
    assert_close(apart[0][:1], tc.collect_metrics(share, tc.mse)["mean"])
    assert_close(tc.collect_metrics(both, tc.rmse)["mean"], pl.concat(apart)[[1, 4]])


def test_a_column_name_is_no_pattern():
    assert pl.DataFrame({"y": [9], "^y$": [1], "*": [3]}).select(tc.mae.expr("^y$", "*")).item() == 2


def test_log_loss_is_clipped():
    assert pl.select(tc.log_loss.expr(pl.lit(True), pl.lit(0.0))).item() == pytest.approx(-np.log(np.finfo(float).eps))


def test_the_event_is_true_or_one_or_named():
    data = DATA.with_columns(
        n=pl.col("ill").cast(int), state=pl.when("ill").then(pl.lit("bad")).otherwise(pl.lit("fine"))
    )
    fits = {y: tc.glm(f"{y} ~ z", data, family="binomial") for y in ("ill", "n", "factor(n)", "state")}
    want = tc.recall(fits["ill"], data)
    assert [tc.recall(fits[y], data) for y in ("n", "factor(n)")] == [want, want]
    assert tc.recall.for_event("bad")(fits["state"], data) == tc.recall.for_event(1)(fits["factor(n)"], data) == want
    assert tc.roc_auc.for_event("bad")(fits["state"], data) == pytest.approx(tc.roc_auc(fits["ill"], data))
    assert tc.mse(fits["n"], data) == pytest.approx(tc.brier(fits["state"], data))
    with pytest.raises(ValueError, match="for_event"):
        tc.recall(fits["state"], data)
    with pytest.raises(ValueError, match="'bad', 'fine'"):
        tc.recall.for_event("ill")(fits["state"], data)


def test_home_made_metrics_of_each_kind():
    model = tc.glm("ill ~ z", DATA, family="binomial")
    hits = tc.Metric("hits", lambda y, p, weight: ((y == p) * weight).sum() / weight.sum(), "maximize", "class")
    squares = tc.Metric("squares", lambda y, p: ((y - p) ** 2).mean(), needs="prob")
    assert_close(
        [hits(model, DATA), hits.weighted("w")(model, DATA)],
        [tc.accuracy(model, DATA), tc.accuracy.weighted("w")(model, DATA)],
    )
    assert squares(model, DATA) == pytest.approx(tc.brier(model, DATA))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: tc.deviance_gamma(model, DATA), "positive"),
        (lambda model: tc.mape(model, DATA.with_columns(z=0)), "non-zero"),
        (lambda model: tc.accuracy(model, DATA), "needs a classifier"),
        (lambda model: tc.rmse(tc.knn("g ~ x", DATA), DATA), "needs numeric"),
        (lambda model: tc.rmse(model, DATA.with_columns(z=None)), "nothing to score"),
        (lambda model: tc.rmse(DATA, model), r"rmse\(model, data\)"),
        (lambda model: tc.rmse.weighted("z")(model, DATA), "negative"),
        (lambda model: tc.rmse.weighted("w")(model, DATA.with_columns(w=np.nan)), "missing weight"),
        (lambda model: tc.Metric("each", lambda y, p: y - p)(model, DATA), "one number"),
        (lambda model: tc.Metric("plain", lambda y, p: y.mean()).weighted("w"), "third argument"),
        (lambda model: tc.deviance_tweedie(0.5), "power=0.5"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(tc.lm("z ~ x", DATA))
