"""Rules that turn a model's beliefs into a probability for each arm."""
