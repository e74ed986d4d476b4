"""Array types, limits, errors and argument checks."""
