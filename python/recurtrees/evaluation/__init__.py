"""Scores for any model, from predictions that have not seen the events that score them."""
