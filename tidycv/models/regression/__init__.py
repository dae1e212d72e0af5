"""Models with coefficients, fitted by statsmodels."""
