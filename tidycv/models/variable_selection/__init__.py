"""Fitters that choose their own terms or shrink them: glmnet, best subsets and stepwise selection."""
