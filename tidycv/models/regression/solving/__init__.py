"""How the estimates of regressions on one set of rows are found."""
