import numpy as np
import pytest

from tidycv.models.smooths.thin_plate import thin_plate_basis

RNG = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("points", "k"),
    [(np.linspace(0, 1, 101)[None], 10), (np.sort(RNG.lognormal(size=(1, 300))), 25), (RNG.random((2, 12)), 12)],
)
def test_the_basis_spans_the_leading_eigenvectors_of_the_kernel(points, k):
    def kernel(rows):
        distance = np.linalg.norm(rows[:, :, None] - points[:, None], axis=0)
        return distance**3 if len(points) == 1 else distance**2 * np.log(distance + 1e-300)

    values, vectors = np.linalg.eigh(kernel(points))
    leading = vectors[:, np.argsort(-np.abs(values))[:k]]
    plane = np.vstack([np.ones(points.shape[1]), points])
    deltas = leading @ np.linalg.svd(plane @ leading)[2][len(plane) :].T
    new = np.hstack([points, points + 0.1, points - 0.1])
    wanted = np.column_stack([kernel(new) @ deltas, np.ones(new.shape[1]), new.T])
    span = np.linalg.qr(thin_plate_basis(points, points, k).functions.at(new).T)[0]
    wanted = np.linalg.qr(wanted)[0]
    assert np.abs(wanted - span @ (span.T @ wanted)).max() < 1e-5
