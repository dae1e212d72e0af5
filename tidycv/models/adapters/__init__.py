"""Fitters that are made from another fitter or an estimator."""
