"""An agent's state as bytes: JSON and raw arrays behind a version and a checksum. See docs/formats.md."""

import hashlib
import json
import math
import struct
from collections import OrderedDict, deque
from typing import Any

import numpy as np

from sparsebandits import registry
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.core.state import Stateful

MAGIC = b"sparsebandits agent\n"
FORMAT = 1
_HEADER = struct.Struct("<IQQ32s")  # format, bytes of JSON, bytes of arrays, SHA-256 of both
_ARRAY_TYPES = frozenset({"|b1", "|i1", "|u1", "<i2", "<i4", "<i8", "<u2", "<u4", "<u8", "<f4", "<f8"})
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "deque": deque}
_MAPPINGS: dict[str, type] = {"dict": dict, "OrderedDict": OrderedDict}
_ATOMS = frozenset({type(None), bool, int, float, str})


def pack(state: object) -> bytes:
    """The state as bytes. Raises InputError, naming the part, if one cannot be saved."""
    writer = _Writer()
    text = json.dumps(writer.write(state), separators=(",", ":")).encode()
    checksum = hashlib.sha256(text)
    for array in writer.arrays:
        checksum.update(array)
    return b"".join([MAGIC, _HEADER.pack(FORMAT, len(text), writer.size, checksum.digest()), text, *writer.arrays])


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
        return _Reader(body[text_size:]).read(json.loads(bytes(body[:text_size])))
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        raise InputError("The saved agent is damaged: its contents make no sense. Restore it from a copy.") from None


class _Writer:
    """Writes all but atoms as [kind, number, …]. An object met again is ["same", number]."""

    def __init__(self) -> None:
        self.arrays: list[bytes] = []
        self.size = 0
        self.numbers: dict[int, int] = {}
        self.kept: list[object] = []  # so that no id is reused while we write

    def write(self, value: Any, holder: str = "the agent") -> Any:
        if type(value) in _ATOMS:
            return value
        if isinstance(value, np.generic) and type(value.item()) in _ATOMS:
            return value.item()
        if id(value) in self.numbers:
            return ["same", self.numbers[id(value)]]
        number = len(self.kept)
        self.kept.append(value)
        kind = type(value).__name__
        if type(value) is not tuple:  # nothing can tell a tuple from its copy
            self.numbers[id(value)] = number
        if isinstance(value, Stateful):
            fields = {name: self.write(part, f"{kind}.{name}") for name, part in vars(value).items()}
            return ["object", number, value.tag, fields]
        if type(value) is np.ndarray and value.dtype.newbyteorder("<").str in _ARRAY_TYPES:
            little = value.astype(value.dtype.newbyteorder("<"), copy=False)
            by_column = value.flags.f_contiguous and not value.flags.c_contiguous
            return [
                "array",
                number,
                self._store(little.tobytes("F" if by_column else "C")),
                little.dtype.str,
                value.shape,
                by_column,
            ]
        if type(value) is bytearray:
            return ["bytes", number, self._store(bytes(value)), len(value)]
        if isinstance(value, dict) and type(value) is _MAPPINGS.get(kind):
            return [kind, number, [[self.write(k, holder), self.write(v, holder)] for k, v in value.items()]]
        if isinstance(value, list | tuple | set | deque) and type(value) is _SEQUENCES.get(kind):
            return [
                kind,
                number,
                [self.write(item, holder) for item in value],
                getattr(value, "maxlen", None),
            ]
        if isinstance(value, np.random.Generator) and type(value.bit_generator) is np.random.PCG64:
            return ["random", number, value.bit_generator.state]
        raise InputError(
            f"This agent cannot be saved: {holder} holds a {kind}, which is not plain data. "
            "Only numbers, text, arrays, generators, containers, policies and models can be stored."
        )

    def _store(self, data: bytes) -> int:
        self.arrays.append(data)
        self.size += len(data)
        return self.size - len(data)


class _Reader:
    def __init__(self, arrays: memoryview) -> None:
        self.arrays = arrays
        self.taken = 0
        self.made: dict[int, Any] = {}

    def read(self, node: Any) -> Any:
        if type(node) in _ATOMS:
            return node
        kind, number, *rest = node
        if kind == "same":
            return self.made[number]
        if kind == "object":
            made = self.made[number] = object.__new__(_stateful(rest[0]))
            vars(made).update({name: self.read(part) for name, part in rest[1].items()})
        elif kind in _MAPPINGS:
            mapping = self.made[number] = _MAPPINGS[kind]()
            mapping.update((self.read(key), self.read(value)) for key, value in rest[0])
        elif kind in _SEQUENCES:
            items = [self.read(item) for item in rest[0]]
            self.made[number] = deque(items, rest[1]) if kind == "deque" else _SEQUENCES[kind](items)
        elif kind == "array" and rest[1] in _ARRAY_TYPES:
            start, dtype, shape, by_column = rest
            flat = np.frombuffer(self._take(start, math.prod(shape) * np.dtype(dtype).itemsize), dtype)
            shaped = flat.reshape(shape, order="F" if by_column else "C")
            self.made[number] = shaped.astype(flat.dtype.newbyteorder("="), order="K")
        elif kind == "bytes":
            self.made[number] = bytearray(self._take(*rest))
        elif kind == "random":
            self.made[number] = np.random.default_rng(0)
            self.made[number].bit_generator.state = rest[0]
        return self.made[number]

    def _take(self, start: int, size: int) -> memoryview:
        """The next bytes. Each is used once, so a small file cannot ask for much memory."""
        if start != self.taken or not 0 <= size <= len(self.arrays) - start:
            raise ValueError
        self.taken += size
        return self.arrays[start : self.taken]


def _stateful(tag: str) -> type[Stateful]:
    """The class of a tag. Ours are defined once the built-in part that uses them has been imported."""
    kind: registry.Kind
    for kind in ("policy", "model"):
        for name in () if tag in Stateful.by_tag else registry.names(kind):
            if tag not in Stateful.by_tag:
                registry.lookup(kind, name)
    if tag not in Stateful.by_tag:
        raise InputError(
            f"The agent holds a {quoted(tag.removeprefix('plugin:'))}, which is not defined here. "
            "Import or load (--plugin FILE) the code that defines it first."
        )
    return Stateful.by_tag[tag]
