"""R formula text to design matrix. The only part that touches formulaic."""
