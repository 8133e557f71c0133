"""Caps on arms and limits on money, and the prices that make them last."""
