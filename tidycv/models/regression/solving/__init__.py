"""How the estimates of one regression are found."""
