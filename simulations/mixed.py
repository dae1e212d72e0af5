"""The tests and intervals of `lmer` and `glmer`. The slope of x is 0.5, and neither z nor the arm has an effect."""

from functools import partial

import numpy as np
import polars as pl

import tidycv as tc
from simulations.runner import Covers, Error, Findings, Rejects, Study

FIXED = "y ~ x + z + arm"


def visits(rng: np.random.Generator, subjects: int, slopes: float = 0, items: float = 0) -> pl.DataFrame:
    """Each subject has 4 to 12 visits, and is in one arm. `slopes` and `items` are standard deviations."""
    subject = np.repeat(np.arange(subjects), rng.integers(4, 13, subjects))
    x, z = rng.normal(size=(2, len(subject)))
    item = rng.integers(10, size=len(subject))
    level, slope = rng.normal(size=(2, subjects))[:, subject]
    eta = x / 2 + level + slopes * slope * x + items * rng.normal(size=10)[item]
    return pl.DataFrame({"subject": subject, "item": item, "arm": subject % 2, "x": x, "z": z, "eta": eta})


def coefficients(model: object) -> Findings:
    table = {row["term"]: row for row in tc.tidy(model, 0.95).iter_rows(named=True)}
    return {
        "`tidy`, a slope": Covers(table["x"]["conf_low"], table["x"]["conf_high"], 0.5),
        "`tidy`, between subjects": Rejects(table["arm"]["p_value"]),
        "`drop1`, between subjects": Rejects(tc.drop1(model, "arm")["p_value"][-1]),
    }


def interval(model: object, row: pl.DataFrame, kind: str, truth: float) -> Covers:
    table = tc.add_predictions(row, model, interval=kind)
    return Covers(table["pred_lower"].item(), table["pred_upper"].item(), truth)


def slopes(subjects: int, rng: np.random.Generator) -> Findings:
    """The first visit is held out, and so is all of the last subject."""
    data = visits(rng, subjects + 1, slopes=0.5)
    data = data.with_columns(y=pl.col("eta") + rng.normal(size=len(data)))
    known, new = data[0], data[-1]
    model = tc.lmer(f"{FIXED} + (x | subject)", data[1:].filter(pl.col("subject") < subjects))
    effect = tc.marginal_effects(model, data, "x").row(0, named=True)
    return coefficients(model) | {
        "confidence, a known subject": interval(model, known, "confidence", known["eta"].item()),
        "confidence, the mean subject": interval(model, new, "confidence", new["x"].item() / 2),
        "prediction, a known subject": interval(model, known, "prediction", known["y"].item()),
        "prediction, a new subject": interval(model, new, "prediction", new["y"].item()),
        "`marginal_effects`": Error(effect["estimate"], effect["std_error"]),
    }


def crossed(rng: np.random.Generator) -> Findings:
    data = visits(rng, 20, items=0.7)
    data = data.with_columns(y=pl.col("eta") + rng.normal(size=len(data)))
    return coefficients(tc.lmer(f"{FIXED} + (1 | subject) + (1 | item)", data))


def useless_variance(rng: np.random.Generator) -> Findings:
    data = visits(rng, 20)
    data = data.with_columns(y=pl.col("eta") + rng.normal(size=len(data)))
    small, large = (tc.lmer(f"y ~ x + {terms}", data) for terms in ("(1 | subject)", "(x | subject)"))
    return {"`anova` of a random slope": Rejects(tc.anova(small, large)["p_value"][-1])}


def generalized(family: str, subjects: int, rng: np.random.Generator) -> Findings:
    data = visits(rng, subjects)
    eta = data["eta"].to_numpy()
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.logistic(size=len(eta)) < eta
    model = tc.glmer(f"{FIXED} + (1 | subject)", data.with_columns(y=y), family=family)
    mean = np.exp(eta[0]) if family == "poisson" else 1 / (1 + np.exp(-eta[0]))
    return coefficients(model) | {"confidence, a known subject": interval(model, data[0], "confidence", mean)}


STUDIES = [
    *(Study(f"`lmer`, slopes, {count} subjects", partial(slopes, count), 500) for count in (10, 50)),
    Study("`lmer`, 20 subjects by 10 items", crossed, 500),
    Study("`lmer`, 20 subjects", useless_variance, 500),
    *(
        Study(f"`glmer`, {family}, {count} subjects", partial(generalized, family, count), 500)
        for family in ("binomial", "poisson")
        for count in (10, 50)
    ),
]
