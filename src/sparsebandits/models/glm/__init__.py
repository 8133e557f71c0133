"""The hierarchical generalised linear model, in which arms share strength."""
