"""Each metric once, as a polars expression, and summaries of results."""
