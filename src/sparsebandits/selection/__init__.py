"""Choosing which features to read."""
