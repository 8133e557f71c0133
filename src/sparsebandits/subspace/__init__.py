"""Learning the few directions that move a reward."""
