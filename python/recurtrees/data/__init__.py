"""Event tables, validated once and held in one form."""
