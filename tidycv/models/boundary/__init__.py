"""Where any model or fitter comes in: the `Model` that verbs handle, the adapter to it, and how fitters are called."""
