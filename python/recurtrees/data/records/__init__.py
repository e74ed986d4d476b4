"""Covariates from tables of dated records."""
