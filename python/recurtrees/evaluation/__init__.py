"""Scores for any model, from predictions that have not seen the events they are scored against."""
