"""Predict every training row from all the others, with one search.

Leaving out row i takes it from its own point, and changes each scaled column's standard deviation from s to s_i:

    (n - 2) s_i^2 = (n - 1) s^2 - n / (n - 1) (x_i - mean)^2.

So that fit's distances are those of the whole fit, with each axis stretched by s / s_i.
"""

import numpy as np

from tidycv.core.arrays import Array
from tidycv.models.neighbors.space import Neighborhood
from tidycv.models.neighbors.ties import Queries
from tidycv.models.neighbors.votes import Voters

# If a row holds nearly all of a column's variance, the subtraction above loses too many digits.
_LEAST_VARIANCE_LEFT = 1e-3


def leave_one_out(neighborhood: Neighborhood, ks: Array) -> Array:
    """Mean votes of shape (outputs, ks, rows), with NaN where only a refit can tell. It needs max(ks) + 2 rows."""
    voters = neighborhood.voters
    points, n = voters.search.points[voters.point_of_row], len(voters.point_of_row)
    stretch, is_exact = None, np.ones(n, dtype=bool)
    if neighborhood.is_scaled.any():
        # The points are scaled already, so here s is 1.
        variances = (n - 1 - n / (n - 1) * (points - points.mean(axis=0)) ** 2) / (n - 2)
        variances[:, ~neighborhood.is_scaled] = 1
        is_exact = variances.min(axis=1) > _LEAST_VARIANCE_LEFT
        stretch = np.where(is_exact[:, None], variances, 1) ** -0.5
    means = voters.predict(Queries(points, voters.point_of_row, stretch), ks, _sums_of_the_others(voters))
    means[:, :, ~is_exact] = np.nan
    return means


def _sums_of_the_others(voters: Voters) -> Array:
    """For each row, the sum of the votes of the other rows at its point, of shape (outputs, rows).

    Subtracting a row from the total would let a huge response leak into its own prediction through rounding. So for
    a row that outweighs all the others at its point, those others are summed afresh.
    """
    votes, point = voters.values, voters.point_of_row
    outweighs = np.abs(votes) > 0.6 * voters.sum_by_point(np.abs(votes))[:, point]  # at most one row at a point
    return np.where(outweighs, voters.sum_by_point(votes * ~outweighs)[:, point], voters.sums[:, point] - votes)
