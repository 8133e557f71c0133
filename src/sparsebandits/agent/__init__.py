"""The one loop that drives a policy, and the live agent around it."""
