"""The coefficients of every setting on every training part."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tidycv.core.arrays import Array
from tidycv.core.checks import InputError, RowError, SpecError
from tidycv.core.running.notices import gather_notices
from tidycv.fitting.candidate import Candidate
from tidycv.formula.model_frame import learn
from tidycv.formula.span import has_fixed_span
from tidycv.formula.syntax.writing import names_in
from tidycv.linalg.qr import QRFactor, factorize, invert_triangle
from tidycv.models.boundary.calling import name_of
from tidycv.models.protocol import Setting, alike
from tidycv.models.regression.families import GAUSSIAN, Family, resolve_family
from tidycv.models.regression.glm import GeneralizedLinearModel, glm, warn_unless_converged
from tidycv.models.regression.linear import LinearPredictorModel
from tidycv.models.regression.lm import LinearModel, lm
from tidycv.models.regression.solving.problem import read_response
from tidycv.models.regression.solving.solve import solve
from tidycv.models.variable_selection.glmnet import PenalizedProblem, glmnet
from tidycv.models.variable_selection.penalties import PenaltyRules, checked_penalty
from tidycv.models.variable_selection.standardized import Standardized
from tidycv.stream.designs import Design, Training, trainings
from tidycv.stream.learning import learners, relearned
from tidycv.stream.newton import Glm, solve_glms
from tidycv.stream.source import Source, numbered_as
from tidycv.stream.survey import Survey

_MOST_GUESS_CELLS = 10_000_000


@dataclass(eq=False)
class Fit:
    """The fits of `settings` that differ at most in their penalty, without one fold. `betas` has a line for each."""

    settings: list[Setting]
    held_out: str | None
    error: InputError | None = None
    design: Design = field(init=False)
    training: Training = field(init=False)
    betas: Array = field(init=False)
    qr: QRFactor | None = None
    glm: Glm | None = None

    def model(self, kind: type = LinearPredictorModel, **fields: Any) -> Any:
        """A model that is made from its fields, as a loaded one is. By default it has only those that predict."""
        design = self.design
        core = LinearPredictorModel(design.blueprint, self.training.nobs, design.family, design.classes, self.betas[0])
        model: Any = object.__new__(kind)
        vars(model).update(vars(core), aliasing=self.qr.aliasing if self.qr else None, **fields)
        return model


class FromTriangle(PenalizedProblem):
    """Squared error depends only on means and covariances, so a few rows that have those can stand for all."""

    def __init__(self, fit: Fit) -> None:
        self.rules = PenaltyRules.checked(fit.settings[0].args)
        self.blueprint = fit.design.blueprint
        self.factors = self.rules.factors(self.blueprint)
        self.triangle = fit.training.triangle

    def _standardize(self, factors: Array) -> Standardized:
        rows = self.triangle.stand_ins()
        return Standardized(rows[:-1], rows[-1], None, None, self.blueprint.terms.intercept, factors, self.rules)


def _family_of(fitter: Any, setting: Setting) -> Family:
    if fitter is lm:
        return GAUSSIAN
    if fitter is glm:
        return resolve_family(setting.args["family"], setting.args["link"])
    if fitter is not glmnet:
        raise SpecError(f"{name_of(fitter)} cannot be streamed; use lm, glm or glmnet, or fit it to a sample")
    checked_penalty(setting.args.get("penalty"))
    if not PenaltyRules.checked(setting.args).family.is_linear:
        raise SpecError("glmnet can be streamed only with family='gaussian'; use glm, or fit it to a sample")
    return GAUSSIAN


def surveyed(source: Source, candidates: Sequence[Candidate], weights: Sequence[str | None] = ()) -> Survey:
    """Check the candidates, and make the first pass. `weights` are those of the metrics."""
    settings = [candidate.setting for candidate in candidates]
    for setting in settings:
        _family_of(candidates[0].fitter, setting)
    required = [("weights", name) for name in (*weights, *(setting.args["weights"] for setting in settings))]
    required += [("fold", source.rule.fold), *(("group", name) for name in source.rule.groups)]
    source.read_only({name for setting in settings for name in names_in(setting.formula)}, required)
    return Survey.of(source, [group[0] for group in alike(settings, but=["penalty", "mixture"])])


def fit_all(source: Source, survey: Survey, candidates: Sequence[Candidate], folds: Sequence[str | None]) -> list[Fit]:
    """Fit the candidates without each of the `folds`, where None stands for no fold."""
    fitter, fits = candidates[0].fitter, list[Fit]()
    for group in alike([candidate.setting for candidate in candidates], but=["penalty"]):
        fits += _planned(fitter, list(group), survey, folds)
    live = [fit for fit in fits if not fit.error]
    if not live:
        return fits
    source.width = max(fit.design.blueprint.width for fit in live) + len(folds)
    _relearn(source, live, is_penalized=fitter is glmnet)
    for fit, training in zip(live, trainings(source, [(fit.design, fit.held_out) for fit in live]), strict=True):
        fit.training = training
        if fitter is glmnet:
            penalties = np.array([checked_penalty(setting.args["penalty"]) for setting in fit.settings])
            fit.betas = FromTriangle(fit).path(penalties).betas
            continue
        tolerance = (LinearModel if fitter is lm else GeneralizedLinearModel).tolerance
        fit.qr = qr = factorize(training.triangle.r[:, 1:].T, None, tolerance)
        fit.betas = (invert_triangle(qr.r) @ qr.effects)[None]
        if len(qr.kept) and not fit.design.family.is_linear:
            fit.glm = Glm(fit.design, fit.held_out, training, qr, _guess(fit, survey))
    solve_glms(source, [fit.glm for fit in live if fit.glm])
    for fit in live:
        if fit.glm and fit.glm.beta is None:
            fit.error = InputError("no coefficients keep the means in range; add an intercept, or use another link")
        elif fit.glm:
            fit.betas = fit.glm.beta[None, fit.glm.qr.kept]
            warn_unless_converged(fit.settings[0].formula, fit.glm.converged, fit.glm.separated)
    return fits


def _planned(fitter: Any, settings: list[Setting], survey: Survey, folds: Sequence[str | None]) -> list[Fit]:
    """Learn the formula for each fold from the survey. A fold where that fails keeps its error."""
    formula, args = settings[0].formula, settings[0].args
    family = _family_of(fitter, settings[0])
    fits, learned = [Fit(settings, fold) for fold in folds], {}
    for fit in fits:
        try:
            with numbered_as(survey.positions):
                model_frame = learn(formula, survey.training(fit.held_out), args["context"], args["weights"])
                learned[fit] = model_frame.predictors.blueprint, read_response(model_frame, family).classes
        except (SpecError, RowError):
            raise
        except InputError as error:
            fit.error = error
    # Shares are not classes, even for the fold that holds out every share besides 0 and 1.
    has_classes = all(classes for _, classes in learned.values())
    designs: dict[Any, Design] = {}
    for fit, (blueprint, own_classes) in learned.items():
        classes = own_classes if has_classes else None
        key = tuple(blueprint.shapes), classes
        fit.design = designs.setdefault(key, Design(blueprint, family, args["weights"], classes))
    return fits


def _relearn(source: Source, fits: Sequence[Fit], *, is_penalized: bool) -> None:
    """Put right what `poly` and `scale` learned from the survey, unless only their span counts and that is the same."""
    inexact = []
    for fit in fits:
        blueprint = fit.design.blueprint
        if learners(blueprint) and (is_penalized or fit.held_out is None or not has_fixed_span(blueprint)):
            inexact.append(fit)
    if inexact:
        blueprints = relearned(source, [(fit.design.blueprint, fit.held_out) for fit in inexact])
        for fit, blueprint in zip(inexact, blueprints, strict=True):
            fit.design = replace(fit.design, blueprint=blueprint)


def _guess(fit: Fit, survey: Survey) -> Array | None:
    """The fit to the survey's training rows, if it has a proper one. That start saves several passes."""
    rows, beta = survey.training(fit.held_out), np.zeros(fit.design.blueprint.width)
    if len(rows) * len(beta) > _MOST_GUESS_CELLS:
        return None
    with gather_notices(), suppress(InputError):
        problem, _ = fit.design.read(rows)
        assert problem and fit.qr
        found = solve(problem, fit.design.family, GeneralizedLinearModel.tolerance)
        beta[found.kept] = found.beta
        if found.converged and not found.separated and not beta[fit.qr.aliased].any():
            return beta
    return None
