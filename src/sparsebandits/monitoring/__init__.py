"""Whether an agent pays, who gets what, and whether it is healthy."""
