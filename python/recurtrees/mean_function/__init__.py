"""The mean count of events: its curve, comparisons between groups, and a regression of it."""
