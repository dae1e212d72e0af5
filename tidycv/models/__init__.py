"""`lm`, `glm` and `knn`, each beside its sweep, and adapters. The only part that touches statsmodels."""
