"""Validate and choose models with R formulas, R's random stream and polars frames."""

from importlib.metadata import version as _version

from tidycv import caret, datasets, stream
from tidycv.core.checks import InputError, KindError, MissingColumn, NotOffered, RowError, SpecError
from tidycv.core.rng import Rng
from tidycv.core.rows import Resample
from tidycv.core.scheme import Scheme
from tidycv.core.stored import stored
from tidycv.fitting.candidate import Candidate
from tidycv.fitting.grid import grid_random, grid_space_filling
from tidycv.fitting.many import fit_with, map_models
from tidycv.fitting.resampled_statistics import boot_intervals, map_resamples
from tidycv.formula.design import Design, design
from tidycv.formula.syntax.writing import add_predictors, formulas, reformulate
from tidycv.metrics.calibration import calibration_intercept, calibration_slope
from tidycv.metrics.classes import (
    accuracy,
    bal_accuracy,
    brier,
    f1,
    kappa,
    log_loss,
    mcc,
    precision,
    recall,
    specificity,
)
from tidycv.metrics.curves import calibration_curve, confusion_matrix, gain_curve, roc_curve
from tidycv.metrics.forecasts import mase, pinball
from tidycv.metrics.intervals import score_intervals
from tidycv.metrics.metric import Metric
from tidycv.metrics.numeric import (
    deviance_gamma,
    deviance_poisson,
    deviance_tweedie,
    mae,
    mape,
    mse,
    qae,
    rmse,
    rsae,
    rsquare,
    rsquare_cor,
)
from tidycv.metrics.ranks import average_precision, pr_auc, roc_auc
from tidycv.metrics.summaries import add_metrics, collect_metrics, collect_predictions
from tidycv.models.design_model import DesignModel
from tidycv.models.estimator import estimator
from tidycv.models.mixed.glmer import glmer
from tidycv.models.mixed.lmer import lmer
from tidycv.models.neighbors.knn import knn
from tidycv.models.regression.glm import glm
from tidycv.models.regression.glm_nb import glm_nb
from tidycv.models.regression.lm import lm
from tidycv.models.regression.multinom import multinom
from tidycv.models.regression.rlm import rlm
from tidycv.models.smooths.gam import gam
from tidycv.models.variable_selection.glmnet import glmnet, penalty_grid
from tidycv.models.variable_selection.stepwise import stepwise
from tidycv.models.variable_selection.subsets import regsubsets
from tidycv.models.wrappers.base import WrappedModel, Wrapper
from tidycv.models.wrappers.original_scale import original_scale
from tidycv.models.wrappers.workflow import workflow
from tidycv.plots.coefficients import plot_coefficients
from tidycv.plots.comparison import plot_comparison, plot_importance
from tidycv.plots.curves import plot_calibration, plot_gain, plot_roc
from tidycv.plots.diagnostics import plot_diagnostics
from tidycv.plots.effects import plot_dependence, plot_marginal_effects
from tidycv.plots.fits import geom_ref_line, plot_fit, plot_residuals
from tidycv.plots.race import plot_race
from tidycv.plots.resamples import plot_resamples
from tidycv.plots.scores import plot_metrics
from tidycv.plots.smooths import plot_smooths
from tidycv.recipes.prepared import PreparedRecipe
from tidycv.recipes.recipe import Recipe, recipe
from tidycv.recipes.step import tune
from tidycv.resample.bootstrap import bootstrap
from tidycv.resample.cells import index_pairs, new_resamples
from tidycv.resample.kfold import crossv_kfold, crossv_loo
from tidycv.resample.leakage import check_leakage
from tidycv.resample.manual import crossv_manual
from tidycv.resample.partition import crossv_mc, resample_partition
from tidycv.resample.periods import sliding_period
from tidycv.resample.permute import permute
from tidycv.resample.split import Split, initial_split, manual_split, validation_set
from tidycv.resample.time import initial_time_split, rolling_origin
from tidycv.resample.units import units_of
from tidycv.selection.compare import compare_models
from tidycv.selection.conformal import conformal
from tidycv.selection.optimism import optimism
from tidycv.selection.searching.race import race_models
from tidycv.selection.searching.sequential import search_models
from tidycv.selection.select import last_fit, select_best, select_one_se
from tidycv.selection.thresholds import at_threshold
from tidycv.selection.tuned import tuned
from tidycv.storage.files import load, save
from tidycv.verbs.anova import anova
from tidycv.verbs.coverage import collect_coverage
from tidycv.verbs.dependence import partial_dependence
from tidycv.verbs.gathering import gather_predictions, gather_residuals, spread_predictions, spread_residuals
from tidycv.verbs.grids import data_grid, seq_range, typical
from tidycv.verbs.importance import permutation_importance
from tidycv.verbs.matrix import model_matrix
from tidycv.verbs.predictions import add_predictions, add_residuals
from tidycv.verbs.slopes import marginal_effects
from tidycv.verbs.terms import add1, drop1, vif
from tidycv.verbs.tidiers import augment, glance, tidy
from tidycv.verbs.updating import update

__version__ = _version("tidycv")
__all__ = [
    "Candidate",
    "Design",
    "DesignModel",
    "InputError",
    "KindError",
    "Metric",
    "MissingColumn",
    "NotOffered",
    "PreparedRecipe",
    "Recipe",
    "Resample",
    "Rng",
    "RowError",
    "Scheme",
    "SpecError",
    "Split",
    "WrappedModel",
    "Wrapper",
    "accuracy",
    "add1",
    "add_metrics",
    "add_predictions",
    "add_predictors",
    "add_residuals",
    "anova",
    "at_threshold",
    "augment",
    "average_precision",
    "bal_accuracy",
    "boot_intervals",
    "bootstrap",
    "brier",
    "calibration_curve",
    "calibration_intercept",
    "calibration_slope",
    "caret",
    "check_leakage",
    "collect_coverage",
    "collect_metrics",
    "collect_predictions",
    "compare_models",
    "conformal",
    "confusion_matrix",
    "crossv_kfold",
    "crossv_loo",
    "crossv_manual",
    "crossv_mc",
    "data_grid",
    "datasets",
    "design",
    "deviance_gamma",
    "deviance_poisson",
    "deviance_tweedie",
    "drop1",
    "estimator",
    "f1",
    "fit_with",
    "formulas",
    "gain_curve",
    "gam",
    "gather_predictions",
    "gather_residuals",
    "geom_ref_line",
    "glance",
    "glm",
    "glm_nb",
    "glmer",
    "glmnet",
    "grid_random",
    "grid_space_filling",
    "index_pairs",
    "initial_split",
    "initial_time_split",
    "kappa",
    "knn",
    "last_fit",
    "lm",
    "lmer",
    "load",
    "log_loss",
    "mae",
    "manual_split",
    "map_models",
    "map_resamples",
    "mape",
    "marginal_effects",
    "mase",
    "mcc",
    "model_matrix",
    "mse",
    "multinom",
    "new_resamples",
    "optimism",
    "original_scale",
    "partial_dependence",
    "penalty_grid",
    "permutation_importance",
    "permute",
    "pinball",
    "plot_calibration",
    "plot_coefficients",
    "plot_comparison",
    "plot_dependence",
    "plot_diagnostics",
    "plot_fit",
    "plot_gain",
    "plot_importance",
    "plot_marginal_effects",
    "plot_metrics",
    "plot_race",
    "plot_resamples",
    "plot_residuals",
    "plot_roc",
    "plot_smooths",
    "pr_auc",
    "precision",
    "qae",
    "race_models",
    "recall",
    "recipe",
    "reformulate",
    "regsubsets",
    "resample_partition",
    "rlm",
    "rmse",
    "roc_auc",
    "roc_curve",
    "rolling_origin",
    "rsae",
    "rsquare",
    "rsquare_cor",
    "save",
    "score_intervals",
    "search_models",
    "select_best",
    "select_one_se",
    "seq_range",
    "sliding_period",
    "specificity",
    "spread_predictions",
    "spread_residuals",
    "stepwise",
    "stored",
    "stream",
    "tidy",
    "tune",
    "tuned",
    "typical",
    "units_of",
    "update",
    "validation_set",
    "vif",
    "workflow",
]
