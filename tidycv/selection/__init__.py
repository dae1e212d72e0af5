"""Choosing, comparing, and the final fit."""
