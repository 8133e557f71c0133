"""Vowpal Wabbit's logs of bandit decisions."""
