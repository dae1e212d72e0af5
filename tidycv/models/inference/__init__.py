"""What can be said of any model from its capabilities: tests, intervals and summaries."""
