"""Mixed models, as lme4 fits them."""
