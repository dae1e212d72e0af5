"""Factorizations and solvers. They take and give arrays, and know nothing of formulas or frames."""
