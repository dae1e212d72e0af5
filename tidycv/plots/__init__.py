"""Plots. The only part that imports plotnine, and it waits for the first plot to do so."""
