"""Many fits at once, by algebra that gives what refitting gives. Importing a sweep attaches it to its fitter."""

from tidycv.sweeps import glm, knn, lm, own_design

__all__ = ["glm", "knn", "lm", "own_design"]
