"""Regressors, and the rows that they are fitted on."""
