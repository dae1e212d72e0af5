"""modelr's and broom's verbs: thin fronts over the models."""
