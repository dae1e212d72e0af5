"""R's recorded answers, example data, and comparisons that many tests share."""

import json
import os
import warnings
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tidycv as tc

FIXTURES = Path(os.environ.get("TIDYCV_FIXTURES", Path(__file__).parent / "fixtures"))


def recorded(kind):
    return [json.loads(line) for line in (FIXTURES / f"{kind}.jsonl").read_text(encoding="utf-8").splitlines()]


def cases(kind):
    return pytest.mark.parametrize(
        "case", recorded(kind), ids=lambda c: str(c.get("formula", c.get("fun", c.get("n"))))
    )


@cache
def r_data(name):
    levels = next(entry["levels"] for entry in recorded("levels") if entry["data"] == name)
    enums = {column: pl.Enum(labels) for column, labels in dict(levels).items()}
    path = FIXTURES / "data" / f"{name}.csv"
    return pl.read_csv(path, null_values="NA", schema_overrides=enums, infer_schema_length=None)


def checksum(rows):
    """As in record_resamples.R."""
    rows = np.asarray(rows)
    return int((rows % 9973) @ (np.arange(1, len(rows) + 1) % 101)) % 10**9


def sample_data(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x, z, w = rng.uniform(1, 9, n), rng.normal(size=n), rng.uniform(0.5, 2, n)
    g = rng.permutation(np.resize(["a", "b", "c"], n))
    y = 25 + (x - 5) ** 3 / 6 + z + 2 * (g == "b") + rng.normal(size=n)
    ill = rng.random(n) < 1 / (1 + np.exp(-z - (x - 5) / 3))
    return pl.DataFrame(
        {"x": x, "z": z, "w": w, "g": g, "y": y, "ill": ill, "count": rng.poisson(w * np.exp(1 + z / 3))}
    )


def assert_close(got, want, tolerance=1e-8):
    """Equal to `tolerance`, relative to each value or to the typical one; missing in the same places."""
    got, want = np.array(list(got), dtype=float), np.array(list(want), dtype=float)
    present = np.abs(want[np.isfinite(want)])
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * np.median(present) if len(present) else 0)


def predicted(results, field="pred"):
    return tc.collect_predictions(results).sort("row", maintain_order=True)[field]


@contextmanager
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


def fitter_of(case):
    return tc.glm if "family" in case["args"] else tc.lm


def visits(subjects=20, each=8, seed=0):
    """Rows for mixed models. Subjects lie within sites, and are crossed with items."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(subjects), each)
    n = len(subject)
    x, z, item, w = rng.normal(size=n), rng.normal(size=n), rng.integers(6, size=n), rng.uniform(0.5, 2, n)
    effects = rng.normal(size=(3, subjects))
    eta = x / 2 + effects[0, subject] + effects[1, subject] * x / 2 + effects[2, subject // 4] + (item - 2.5) / 3
    return pl.DataFrame(
        {
            "subject": subject,
            "site": subject // 4,
            "item": item,
            "arm": rng.choice(["u", "v"], n),
            "x": x,
            "z": z,
            "w": w,
            "y": eta + rng.normal(size=n),
            "ill": rng.logistic(size=n) < eta,
            "count": rng.poisson(np.exp(eta / 2)),
        }
    )
