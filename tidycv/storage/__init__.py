"""Save models and results in one file, and load them again."""
