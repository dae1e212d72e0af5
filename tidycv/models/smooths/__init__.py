"""Additive models, as mgcv fits them."""
