"""scikit-learn estimators, LightGBM and XGBoost as fitters."""

from tidycv.models.adapters.estimator.fitter import estimator

__all__ = ["estimator"]
