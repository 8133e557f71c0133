"""From files and raw values to numbers."""
