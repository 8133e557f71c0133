"""The command line: thin shells over public functions."""
