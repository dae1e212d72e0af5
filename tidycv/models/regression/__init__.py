"""The regressions: `lm`, `glm`, `glm_nb`, `rlm` and `multinom`."""
