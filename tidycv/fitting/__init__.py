"""Candidates times resamples to a results frame: calls a sweep, or refits under joblib."""
