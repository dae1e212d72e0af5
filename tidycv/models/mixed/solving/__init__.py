"""The likelihoods of mixed models and their optimum; arrays only."""
