"""Fitters round other fitters, and their models. `base.py` is what they all extend."""
