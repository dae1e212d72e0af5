"""Compute the calls and operators inside a formula."""
