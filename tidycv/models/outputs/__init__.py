"""What models give, in one form: predictions, the truth beside them, and tables of tests."""
