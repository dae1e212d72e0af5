"""The machinery of random draws, which the schemes share: units, strata, shares and balanced groups."""
