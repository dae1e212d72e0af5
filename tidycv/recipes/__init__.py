"""Steps that learn from training rows and change columns."""
