"""A model's inputs and outputs. A sequence, an optional or strings is several tensors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tenon._tensors import CODES, Array, as_array, get_dtype


@dataclass(frozen=True)
class ValueInfo:
    """An input or an output of a model."""

    name: str
    dtype: str
    """The element type, such as `"float32"` or `"string"`."""
    shape: tuple[int | str, ...] | None
    """A dynamic extent is its name or its formula. A sequence has None."""
    is_sequence: bool = False
    is_optional: bool = False
    _stored_shape: tuple[int | str, ...] = field(default=(), repr=False, compare=False)


def group_ports(ports: list[tuple[str, str, list[int | str], str]]) -> list[ValueInfo]:
    values, is_optional = [], False
    for name, dtype, extents, part in ports:
        if part == "presence":
            is_optional = True
        elif part != "shapes":
            stored = tuple(extents)
            shape = {"elements": None, "strings": stored[:-1]}.get(part, stored)
            dtype = "string" if part == "strings" else dtype
            values.append(
                ValueInfo(name, dtype, shape, shape is None, is_optional, stored)
            )
            is_optional = False
    return values


def _pack_strings(value: Any) -> Array:
    texts = np.asarray(value, object)
    if not all(isinstance(text, str | bytes) for text in texts.flat):
        raise TypeError("the model expects strings")
    encoded = [
        text.encode(errors="surrogateescape") if isinstance(text, str) else text
        for text in texts.flat
    ]
    if any(0 in text for text in encoded):
        raise ValueError("a string with a zero byte is not supported")
    width = max(map(len, encoded), default=0)
    padded = b"".join(text.ljust(width, b"\0") for text in encoded)
    return np.frombuffer(padded, np.uint8).reshape(*texts.shape, width)


def _unpack_strings(padded: Array) -> Array:
    texts = np.empty(padded.shape[:-1], object)
    for index in np.ndindex(texts.shape):
        text = padded[index].tobytes().partition(b"\0")[0]
        texts[index] = text.decode(errors="surrogateescape")
    return texts


def _pack_sequence(value: Any, dtype: np.dtype[Any]) -> list[Array]:
    if not isinstance(value, list | tuple):
        raise TypeError("the model expects a sequence, which is a list of arrays")
    members = [as_array(member, dtype) for member in value]
    rank = max((member.ndim for member in members), default=0)
    shapes = np.full((len(members), rank), -1, np.int64)
    for index, member in enumerate(members):
        if member.dtype.name != dtype.name:
            raise TypeError(
                f"member {index} has type {member.dtype}, but the model expects {dtype}"
            )
        shapes[index, : member.ndim] = member.shape
    lists = [member.ravel() for member in members]
    return [shapes, np.concatenate(lists) if lists else np.empty(0, dtype)]


def _unpack_sequence(shapes: Array, elements: Array) -> list[Array]:
    members, start = [], 0
    for row in shapes.tolist():
        shape = [extent for extent in row if extent >= 0]
        member = elements[start : start + math.prod(shape)].reshape(shape)
        # A view would keep the memory of all the members.
        members.append(member if member.size == elements.size else member.copy())
        start += members[-1].size
    return members


def pack(info: ValueInfo, value: Any) -> list[Array]:
    """The tensors that stand for an input."""
    is_text = info.dtype == "string"
    dtype = get_dtype(CODES["uint8" if is_text else info.dtype])
    presence = [np.array(value is not None)] if info.is_optional else []
    if info.is_sequence:
        return presence + _pack_sequence([] if value is None else value, dtype)
    if value is None:
        shape = [0 if isinstance(e, str) else e for e in info._stored_shape]
        return [*presence, np.zeros(shape, dtype)]
    return [*presence, _pack_strings(value) if is_text else as_array(value, dtype)]


def unpack(info: ValueInfo, tensors: Iterator[Array]) -> Any:
    """Takes the tensors of one output."""
    is_present = bool(next(tensors)) if info.is_optional else True
    parts = [next(tensors) for _ in range(1 + info.is_sequence)]
    if not is_present:
        return None
    if info.is_sequence:
        return _unpack_sequence(*parts)
    return _unpack_strings(*parts) if info.dtype == "string" else parts[0]
