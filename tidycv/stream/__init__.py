"""Fit and cross-validate on data that is never in memory at once."""

from tidycv.stream.fitted import fit
from tidycv.stream.validation import cross_validate

__all__ = ["cross_validate", "fit"]
