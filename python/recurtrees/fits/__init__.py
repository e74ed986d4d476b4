"""What every fitted model can do."""
