"""Any log of past decisions, read one way for warm starts and for evaluation."""
