"""The experts that fit a non-linear regressor to the window."""
