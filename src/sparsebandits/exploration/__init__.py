"""Rules that turn a model's beliefs into a chance for each arm."""
