"""Covariates as the models read them."""
