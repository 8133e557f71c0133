"""Regressors that learn one row at a time."""
