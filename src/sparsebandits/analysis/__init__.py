"""Judging policies from a log."""
