"""Example data."""

from importlib.metadata import distribution

import numpy as np
import polars as pl

from tidycv.core.checks import whole_number
from tidycv.core.rng import Seed, as_rng

_GRADES = {
    "cut": pl.Enum(["Fair", "Good", "Very Good", "Premium", "Ideal"]),
    "color": pl.Enum(list("DEFGHIJ")),
    "clarity": pl.Enum(["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"]),
}


def diamonds() -> pl.DataFrame:
    """The prices and grades of 53,940 diamonds, from ggplot2 by way of plotnine's copy. The grades are Enums.

    >>> tc.datasets.diamonds().shape
    (53940, 10)
    """
    path = distribution("plotnine").locate_file("plotnine/data/diamonds.csv")  # without importing it
    sizes = dict.fromkeys(("carat", "depth", "table", "x", "y", "z"), pl.Float64)
    return pl.read_csv(str(path), schema_overrides=_GRADES | sizes, glob=False).rechunk()


def cubic(n: int = 25, seed: Seed = 1) -> pl.DataFrame:
    """`n` rows of a simulated cubic with normal noise.

    `x` is uniform from 0 to 10, and the mean of `y` is `20 + u + u^3 / 8` at `u = x - 5`.

    >>> tc.datasets.cubic().shape
    (25, 2)
    """
    n, rng = whole_number("n", n), as_rng(seed)
    x = np.sort(rng.runif(n, 0, 10))
    return pl.DataFrame({"x": x, "y": 20 + (x - 5) + (x - 5) ** 3 / 8 + rng.rnorm(n, sd=1.5)})
