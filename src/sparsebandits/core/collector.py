"""Python's garbage collector, in the processes that are ours: the command, its workers and the service."""

import gc

# Imports and batches make objects by the thousand. At Python's own 700, searching them takes a quarter of a command.
_NEW_OBJECTS = 50_000


def collect_seldom() -> None:
    """Look for garbage only after many new objects."""
    gc.set_threshold(_NEW_OBJECTS)
