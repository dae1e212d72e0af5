"""scikit-learn estimators, LightGBM and XGBoost as fitters."""

from tidycv.models.estimator.fitter import estimator

__all__ = ["estimator"]
