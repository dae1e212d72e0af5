"""Read and write the text of R formulas."""
