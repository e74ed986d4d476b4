"""Mean cumulative functions."""
