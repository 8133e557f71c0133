"""Gaussian processes, and the metrics that they learn."""
