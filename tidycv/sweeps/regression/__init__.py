"""The shortcuts of `lm` and `glm`, whose predictions depend only on the span of their columns."""
