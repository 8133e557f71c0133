"""Records, protocols and errors that every layer shares."""
