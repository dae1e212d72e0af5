"""GLMs by the shared Newton's method, where each sum over rows is a pass that serves all folds and candidates.

A problem's coefficients are `beta = transform @ gamma`, where `X @ transform` has orthogonal columns of mean square 1
on its training rows. The solver works on `gamma`, padded with zeros to the width of the widest problem.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tidycv.core.arrays import Array, at_rows
from tidycv.linalg.batches import Batch
from tidycv.linalg.newton import maximize
from tidycv.linalg.qr import QRFactor, factorize, inflation_of, invert_triangle, triangle_of
from tidycv.linalg.tolerances import MostInflation
from tidycv.models.regression.solving.optimum import at_the_edge, damped_roots, least_gain_of, null_start
from tidycv.stream.designs import Design, Training
from tidycv.stream.source import Chunk, Source
from tidycv.stream.sums import Largest, Triangle

_TOLERANCES = 1e-9, 1e-7  # for the error in a linear predictor: of a model, and of a fit that is only scored


@dataclass(eq=False)
class Glm:
    """One fit without the fold `held_out`. `beta` has a value for each column: a guess or None, and then the fit."""

    design: Design
    held_out: str | None
    training: Training
    qr: QRFactor
    beta: Any = None
    converged: bool = False
    separated: bool = False
    iterations: int = 0

    def __post_init__(self) -> None:
        self.transform = np.zeros((self.design.blueprint.width, len(self.qr.kept)))
        self.transform[self.qr.kept] = invert_triangle(self.qr.r) * np.sqrt(self.training.weight)
        # Sums over well-conditioned columns can be transformed afterwards, so that folds share those columns.
        self.is_plain = self.qr.inflation < MostInflation.CHOLESKY

    def guess(self) -> Array:
        return self.qr.r @ self.beta[self.qr.kept] / np.sqrt(self.training.weight)

    def null_guess(self) -> Array:
        """The nearest `gamma` to a model with only an intercept."""
        own = self.training
        offsets = own.extremes.values[2:] * [1, -1]
        level = null_start(self.design.family, np.full(2, own.mean_y), np.ones(2), offsets)
        return level * (own.triangle.r[0, 1:-1] @ self.transform) / own.triangle.r[0, 0]


def _of_chunk(glms: Sequence[Glm], vectors: Array, measure: Callable[..., dict], chunk: Chunk) -> dict[Any, Any]:
    """Apply `measure(batch, which, *vectors)` to each problem's training rows. vectors: (kinds, problems, width)."""
    found = {}
    for design in dict.fromkeys(glm.design for glm in glms):
        problem, _ = design.read(chunk.rows)
        if problem is None:
            continue
        own = [at for at, glm in enumerate(glms) if glm.design is design]
        plain = [at for at in own if glms[at].is_plain]
        for group in filter(None, [plain, *([at] for at in own if at not in plain)]):
            trains = np.array([~chunk.in_fold(glms[at].held_out) for at in group])
            weights = (trains if problem.rows is None else trains[:, problem.rows]) * problem.prior
            transforms = [glms[at].transform for at in group]
            columns = problem.columns
            if group is not plain:
                columns, transforms = transforms[0].T @ columns, [np.eye(transforms[0].shape[1])]
            pairs = list(zip(group, transforms, strict=True))
            given = np.stack([vectors[:, at, : own.shape[1]] @ own.T for at, own in pairs], axis=1)
            batch = Batch(design.family, columns, problem.y, weights, problem.offset)
            for name, values in measure(batch, np.arange(len(group)), *given).items():
                for (at, transform), value in zip(pairs, values, strict=True):
                    if name in ("gradient", "hessian"):
                        value = transform.T @ value @ transform if name == "hessian" else value @ transform
                    found[name, at] = value
    return found


def _derivatives(names: Sequence[str], expected: bool, batch: Batch, which: Array, beta: Array) -> dict[str, Array]:
    hessian = partial(batch.hessian, expected=expected)
    methods: dict[str, Any] = {"gradient": batch.gradient, "deviance": batch.deviance, "hessian": hessian}
    return {name: methods[name](which, beta) for name in names}


def _moves(batch: Batch, which: Array, *vectors: Array) -> dict[str, list[Largest]]:
    return {"moves": [Largest(pair) for pair in batch.measured_moves(which, *vectors)]}


class _StreamedBatch(Batch):
    """Problems of one family. A pass also gives the sums that the solver is sure to ask for next."""

    def __init__(self, source: Source, glms: Sequence[Glm]) -> None:
        self.source, self.glms = source, glms
        self.width = max(glm.transform.shape[1] for glm in glms)
        no_rows = np.empty((len(glms), 0))
        super().__init__(glms[0].design.family, np.empty((self.width, 0)), no_rows, no_rows, roots_of=damped_roots)
        self.reach = self.padded([glm.training.reach.values @ np.abs(glm.transform) for glm in glms]).max(axis=0)
        self._latest: dict[tuple[str, bool, int], tuple[Array, Any]] = {}

    def padded(self, vectors: Sequence[Array]) -> Array:
        return np.array([np.pad(vector, (0, self.width - len(vector))) for vector in vectors])

    def _pass(self, which: Array, measure: Callable[..., dict], *vectors: Array) -> dict[Any, Any]:
        return self.source.total(partial(_of_chunk, [self.glms[at] for at in which], np.array(vectors), measure))

    def _summed(self, name: str, which: Array, beta: Array, also: Sequence[str] = (), expected: bool = False) -> list:
        keys = [(name, expected, at) for at in which]
        pairs = zip(keys, beta, strict=True)
        if not all(key in self._latest and np.array_equal(self._latest[key][0], own) for key, own in pairs):
            for (kind, at), value in self._pass(which, partial(_derivatives, [name, *also], expected), beta).items():
                self._latest[kind, expected, which[at]] = beta[at].copy(), value
        return [self._latest[key][1] for key in keys]

    def mean_squares(self) -> Array:
        return np.ones(self.width)

    def gradient(self, which: Array, beta: Array) -> Array:
        also = ["hessian"] * (self.origin is None) + ["deviance"] * (not self.family.has_one_optimum)
        return self.padded(self._summed("gradient", which, beta, also))

    def deviance(self, which: Array, beta: Array) -> Array:
        return np.array(self._summed("deviance", which, beta))

    def hessian(self, which: Array, beta: Array, *, expected: bool = False) -> Array:
        hessians = np.array([np.eye(self.width) * self.glms[at].training.weight for at in which])
        for hessian, own in zip(hessians, self._summed("hessian", which, beta, expected=expected), strict=True):
            hessian[: len(own), : len(own)] = own
        return hessians

    def measured_moves(self, which: Array, beta: Array, step: Array, since: Array) -> Array:
        found = self._pass(which, _moves, beta, step, since)
        return np.array([found["moves", at].values for at in range(len(which))])


def solve_glms(source: Source, glms: Sequence[Glm]) -> None:
    """Find each optimum. One whose means cannot be kept in range is left with a `beta` of None."""
    for family in dict.fromkeys(glm.design.family for glm in glms):
        doubtful = _maximize(source, [glm for glm in glms if glm.design.family == family])
        if family.can_separate and doubtful:
            inside = source.total(partial(_off_the_edge, doubtful))
            for at, glm in enumerate(doubtful):
                # There is separation if the rows whose means have not run to the edge leave a coefficient open.
                glm.separated = at not in inside or bool(factorize(inside[at].r.T, None, 1e-11).aliasing)
                glm.converged |= glm.separated


@np.errstate(all="ignore")
def _maximize(source: Source, glms: Sequence[Glm]) -> list[Glm]:
    """Start from each guess, then where that may not suffice from the null model. Give the fits that may separate."""
    family, everyone = glms[0].design.family, np.arange(len(glms))
    extremes = [glm.training.extremes.values for glm in glms]
    least_gain = min(least_gain_of(family, most_y, most_weight) for most_y, most_weight, *_ in extremes)
    tolerance = _TOLERANCES[glms[0].held_out is not None]
    has_guess = np.array([glm.beta is not None for glm in glms])
    starts = [glm.guess() if guessed else glm.null_guess() for glm, guessed in zip(glms, has_guess, strict=True)]
    live, least_deviance = everyone, np.full(len(glms), np.inf)
    is_doubtful = np.zeros(len(glms), dtype=bool)
    for glm in glms:
        glm.beta = None
    for attempt in range(2):
        batch = _StreamedBatch(source, glms)
        found = maximize(batch, batch.padded(starts), live, tolerance=tolerance, least_gain=least_gain)
        is_sure = found.converged[live] & family.has_one_optimum
        deviances = np.full(len(live), -np.inf)
        if not is_sure.all():
            deviances[~is_sure] = batch.deviance(live[~is_sure], found.beta[live[~is_sure]])
        deviances *= np.where(found.converged[live], 1 - 1e-9, 1)  # a fit that converged wins a tie
        for at in live[deviances < least_deviance[live]]:
            glm = glms[at]
            glm.beta = glm.transform @ found.beta[at, : glm.transform.shape[1]]
            glm.converged, glm.iterations = bool(found.converged[at]), found.iterations
            inflation = inflation_of(batch.roots[at], np.full(batch.width, glm.training.weight))
            is_doubtful[at] = not glm.converged or inflation > MostInflation.FOLD_NEWTON
        least_deviance[live] = np.fmin(least_deviance[live], deviances)
        live = live[~is_sure & has_guess[live]]
        if attempt or not len(live):
            break
        starts = [glm.null_guess() for glm in glms]
    return [glms[at] for at in everyone[is_doubtful]]


def _off_the_edge(glms: Sequence[Glm], chunk: Chunk) -> dict[int, Triangle]:
    found = {}
    for at, glm in enumerate(glms):
        problem, _ = glm.design.read(chunk.rows)
        if problem is None:
            continue
        trains = at_rows(~chunk.in_fold(glm.held_out), problem.rows)
        eta = problem.linear_predictors(glm.beta, problem.columns)
        inside = trains & ~at_the_edge(problem, glm.design.family, eta)
        if inside.any():
            columns = problem.augmented[np.append(glm.qr.kept, -1)][:, inside]
            found[at] = Triangle(triangle_of(columns, problem.prior[inside]))
    return found
