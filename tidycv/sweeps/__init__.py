"""Many fits at once, by algebra that gives what refitting gives. Importing a sweep attaches it to its fitter."""

from tidycv.sweeps import glmnet, knn, selecting
from tidycv.sweeps.regression import glm, lm, own_design

__all__ = ["glm", "glmnet", "knn", "lm", "own_design", "selecting"]
