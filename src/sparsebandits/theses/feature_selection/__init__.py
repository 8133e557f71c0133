"""Adaptive feature selection (Damyanov 2025)."""
