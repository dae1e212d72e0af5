"""What can be said of a fit: tests, intervals, diagnostics and summaries."""
