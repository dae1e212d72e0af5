"""Read and change scikit-learn objects, for `estimator` and for `step_transform`."""
