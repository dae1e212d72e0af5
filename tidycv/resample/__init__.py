"""Which rows train and which are held out. Knows nothing of models."""
