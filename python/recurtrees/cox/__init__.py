"""The four Cox models for recurrent events."""
