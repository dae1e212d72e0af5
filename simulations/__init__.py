"""Simulations with a known truth, which measure how often tidycv's intervals cover it and its tests reject it."""
