"""An agent's state as bytes, behind a version and a checksum."""

import hashlib
import itertools
import struct
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from sparsebandits.core.errors import InputError
from sparsebandits.storage import objects
from sparsebandits.storage.codec import Reader, Writer
from sparsebandits.storage.migrations import FORMAT, migrated

MAGIC = b"sparsebandits agent\n"
_HEADER = struct.Struct("<IQQ32s")  # format, bytes of JSON, bytes of arrays, SHA-256 of both
_ITEMS_A_STEP = 32


class Snapshot:
    """A state as it is now, turned into bytes a step at a time while the agent goes on.

    The items of the `bulky` mappings are only listed now, and written by `advance`. Until that is done,
    whoever is about to change one must first `keep` it. Where a mapping comes with a function, what that makes of
    each value is written in the value's place.
    """

    def __init__(
        self, state: object, bulky: Sequence[tuple[Mapping[Any, Any], Callable[[Any], Any] | None]] = ()
    ) -> None:
        self.writer = Writer(objects.describe, (held for held, _ in bulky))
        self.writer.add(state)
        self.waiting = deque(
            (held, zip(list(held), map(mask or _as_it_is, list(held.values())), strict=True))
            for held, mask in bulky
            if held
        )
        self.kept_in_vain: InputError | None = None
        self.checksum = hashlib.sha256()

    def keep(self, item: object) -> None:
        """Write this item now. If it cannot be stored, it is the snapshot that fails, not the caller."""
        if self.waiting and not self.kept_in_vain:
            try:
                self.writer.add(item)
            except InputError as error:
                self.kept_in_vain = error

    def advance(self) -> bool:
        """Write a few items, and say whether there may be more."""
        if self.kept_in_vain:
            raise self.kept_in_vain
        if self.waiting:
            mapping, items = self.waiting[0]
            some = list(itertools.islice(items, _ITEMS_A_STEP))
            self.writer.fill(mapping, some)
            if len(some) < _ITEMS_A_STEP:
                self.waiting.popleft()
        return bool(self.waiting)

    def pieces(self, size: int) -> Iterator[memoryview]:
        """All that follows the header, once `advance` is done."""
        for part in (self.writer.text.getbuffer(), self.writer.arrays.getbuffer()):
            for start in range(0, len(part), size):
                self.checksum.update(part[start : start + size])
                yield part[start : start + size]

    def header(self) -> bytes:
        """What comes first, once `pieces` is done."""
        return MAGIC + _HEADER.pack(FORMAT, self.writer.text.tell(), self.writer.arrays.tell(), self.checksum.digest())

    def whole(self) -> bytes:
        """Take all the steps that are left, and give the bytes."""
        while self.advance():
            pass
        body = list(self.pieces(2**24))
        return b"".join([self.header(), *body])


def _as_it_is(value: Any) -> Any:
    return value


def pack(state: object) -> bytes:
    """The state as bytes. Raises InputError, naming the part, if one cannot be saved."""
    return Snapshot(state).whole()


def unpack(data: bytes) -> Any:
    """The state that `pack` was given. Only arrays, plain data and Stateful classes are ever made."""
    start = len(MAGIC) + _HEADER.size
    if not data or not data.startswith(MAGIC[: len(data)]):
        raise InputError("This is not a saved agent." if data else "The file is empty, or was truncated.")
    if len(data) < start:
        raise InputError("The saved agent is truncated. Restore it from a copy.")
    version, text_size, array_size, checksum = _HEADER.unpack_from(data, len(MAGIC))
    if version > FORMAT:
        raise InputError(f"This agent is in format {version}, from a newer sparsebandits. Upgrade to open it.")
    body = memoryview(data)[start:]
    if len(body) < text_size + array_size:
        raise InputError("The saved agent is truncated. Restore it from a copy.")
    if version < 1 or len(body) > text_size + array_size or hashlib.sha256(body).digest() != checksum:
        raise InputError("The saved agent is damaged: its checksum does not match. Restore it from a copy.")
    try:
        text, arrays = bytes(body[:text_size]), body[text_size:]
        if version < FORMAT:
            text, arrays = migrated(version, text, arrays)
        return Reader(arrays, objects.make).read(text)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        raise InputError("The saved agent is damaged: its contents make no sense. Restore it from a copy.") from None
