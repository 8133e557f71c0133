"""Describing, running and storing studies."""
