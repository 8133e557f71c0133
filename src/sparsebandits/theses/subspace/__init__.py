"""Subspace identification (Chizi 2025)."""
