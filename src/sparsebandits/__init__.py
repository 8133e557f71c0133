"""Contextual bandits for problems with many features, few of which matter."""
