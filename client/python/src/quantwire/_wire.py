"""Reads and writes the bulky fields of Protobuf messages in place.

The generated classes copy a `bytes` field twice each way, and make a Python object of every number
in a repeated field. On the wire both are a length and then raw little-endian bytes, so those fields
are framed here and the rest is left to the generated classes.
"""

import functools
from collections.abc import Iterator
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

M = TypeVar("M", bound=Message)

_VARINT, _LENGTH = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def serialize(kind: Any, head: bytes = b"", /, **bulk: Any) -> bytes:
    """Adds fields, each given by name as a contiguous buffer, to a serialized message."""
    parts: list[Any] = [head]
    for name, value in bulk.items():
        if size := len(value) if isinstance(value, bytes) else value.nbytes:
            parts += (opening(kind, name, size), value)
    return b"".join(parts)


@functools.lru_cache
def opening(kind: Any, name: str, size: int) -> bytes:
    """The bytes that come before a field's own."""
    number = kind.DESCRIPTOR.fields_by_name[name].number
    return bytes(_varint(number << 3 | _LENGTH) + _varint(size))


@functools.cache
def _names(descriptor: Any, fields: tuple[str, ...]) -> dict[int, str]:
    return {descriptor.fields_by_name[name].number: name for name in fields}


def parse(kind: type[M], data: bytes | memoryview, *bulk: str) -> tuple[M, dict[str, memoryview]]:
    """Parses a message but for the fields named in `bulk`, which come as views of `data`.

    Occurrences of one field are joined, which is how repeated numbers and messages merge.
    """
    names = _names(kind.DESCRIPTOR, bulk)
    view = memoryview(data)
    rest: list[memoryview] = []
    found: dict[str, list[memoryview]] = {}
    for number, field, start, end in _fields(view):
        if name := names.get(number):
            found.setdefault(name, []).append(view[start:end])
        else:
            rest.append(view[field:end])
    joined = {k: v[0] if len(v) == 1 else memoryview(b"".join(v)) for k, v in found.items()}
    return kind.FromString(b"".join(rest)), joined


def occurrences(kind: Any, data: bytes, name: str) -> list[bytes]:
    """The serialized values of a repeated field."""
    wanted = kind.DESCRIPTOR.fields_by_name[name].number
    return [data[start:end] for number, _, start, end in _fields(data) if number == wanted]


def _fields(view: bytes | memoryview) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, where it begins, and where its value starts and ends."""
    end = 0
    while end < len(view):
        field = end
        tag, start = _read_varint(view, field)
        if tag & 7 == _LENGTH:
            size, start = _read_varint(view, start)
            end = start + size
        elif tag & 7 == _VARINT:
            _, end = _read_varint(view, start)
        elif tag & 7 in _FIXED_SIZES:
            end = start + _FIXED_SIZES[tag & 7]
        else:
            raise DecodeError("a field has an unknown wire type")
        if end > len(view):
            raise DecodeError("a field is cut short")
        yield tag >> 3, field, start, end


def spans(kind: Any, data: bytes, name: str, inner: Any) -> list[tuple[str, slice]]:
    """Where the value of each field of a message lies, which is itself the field `name`."""
    wanted, names = kind.DESCRIPTOR.fields_by_name[name].number, inner.DESCRIPTOR.fields_by_number
    return [
        (names[inner_number].name, slice(start + low, start + high))
        for number, _, start, end in _fields(data)
        if number == wanted
        for inner_number, _, low, high in _fields(data[start:end])
        if inner_number in names
    ]


def _varint(number: int) -> bytearray:
    result = bytearray()
    while number > 0x7F:
        result.append(number & 0x7F | 0x80)
        number >>= 7
    result.append(number)
    return result


def _read_varint(view: bytes | memoryview, position: int) -> tuple[int, int]:
    if position < len(view) and (byte := view[position]) < 0x80:
        return byte, position + 1
    number = shift = 0
    for byte in view[position : position + 10]:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return number, position + shift // 7
    raise DecodeError("a number is cut short")
