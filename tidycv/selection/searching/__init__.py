"""Searches that make fewer fits than a grid."""
