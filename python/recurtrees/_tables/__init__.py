"""What the columns of a user's table mean: ids, times, flags and numbers."""
