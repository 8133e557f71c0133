"""The marker for objects that a saved agent may hold."""

from typing import ClassVar


class Stateful:
    """An object whose attributes are all of its state.

    Attributes may be numbers, text, arrays, NumPy generators, lists, tuples, dicts, and other
    Stateful objects. A saved file names a class by its tag and never by a module, so loading imports
    nothing. Class and attribute names are thereby part of the file format: renaming one needs a
    migration in `agent.archive`.
    """

    by_tag: ClassVar[dict[str, type["Stateful"]]] = {}
    tag: ClassVar[str]

    def __init_subclass__(cls) -> None:
        ours = cls.__module__.startswith("sparsebandits.")
        cls.tag = cls.__name__ if ours else f"plugin:{cls.__name__}"
        if ours and Stateful.by_tag.get(cls.tag, cls).__module__ != cls.__module__:
            raise TypeError(f"Two classes are named {cls.tag}; a saved file could not tell them apart.")
        Stateful.by_tag[cls.tag] = cls
