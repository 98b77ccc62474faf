"""A model's inputs and outputs. A sequence, an optional, a map or strings is several tensors."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from tenon._tensors import CODES, Array, as_array, get_dtype

# The name, the element type, the extents, and the part of its value that it is.
Port: TypeAlias = tuple[str, str, list[int | str] | None, str]


@dataclass(frozen=True)
class ValueInfo:
    """An input or an output of a model."""

    name: str
    dtype: str
    """The element type, such as `"float32"` or `"string"`."""
    shape: tuple[int | str, ...] | None
    """A dynamic extent is its name or its formula. A sequence and a map have None, and so
    has a tensor whose rank is not known yet, or that a run decides."""
    is_sequence: bool = False
    is_optional: bool = False
    _stored_shape: tuple[int | str, ...] = field(default=(), repr=False, compare=False)
    key_dtype: str | None = None
    """For a map or a sequence of maps, `"int64"` or `"string"`. `dtype` is the values'."""


def group_ports(ports: list[Port]) -> list[ValueInfo]:
    values, is_optional, key = [], False, None
    ranks = {name for name, _, _, part in ports if part == "rank"}
    for name, dtype, extents, part in ports:
        if part == "presence":
            is_optional = True
        elif part == "keys":
            key = "string" if dtype == "uint8" else dtype
        elif part not in ("shapes", "rank"):
            stored = tuple("?" if e == "" else e for e in extents or ())
            is_text = part == "strings" or (part == "values" and dtype == "uint8")
            dtype, own = ("string", stored[:-1]) if is_text else (dtype, stored)
            is_sequence = part == "elements" or (part == "values" and len(own) == 2)
            is_open = extents is None or f"{name}:rank" in ranks
            shape = None if is_open or is_sequence or key else own
            values.append(
                ValueInfo(name, dtype, shape, is_sequence, is_optional, stored, key)
            )
            is_optional, key = False, None
    return values


def is_plain(info: ValueInfo) -> bool:
    """Whether it is one tensor of numbers, which needs no packing."""
    return info.shape is not None and info.dtype != "string" and not info.is_optional


def lacks_rank(info: ValueInfo) -> bool:
    return info.shape is None and not info.is_sequence and not info.key_dtype


def _pack_strings(value: Any) -> Array:
    texts = np.asarray(value, object)
    items = texts.ravel().tolist()
    kinds = set(map(type, items))
    if not all(issubclass(kind, str | bytes) for kind in kinds):
        raise TypeError("the model expects strings")
    if any(issubclass(kind, bytes) for kind in kinds):
        items = [_decode(text) if isinstance(text, bytes) else text for text in items]
    # One call for all strings is several times as fast as one for each.
    joined = "\0".join(items).encode(errors="surrogateescape")
    encoded = joined.split(b"\0") if items else []
    if len(encoded) != len(items):
        raise ValueError("a string with a zero byte is not supported")
    padded = np.array(encoded, bytes)
    return padded.view(np.uint8).reshape(*texts.shape, padded.itemsize)


def _decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _unpack_strings(padded: Array) -> Array:
    *shape, width = padded.shape
    if width == 0:
        return np.full(shape, "", object)
    # NumPy drops the zeros at the end of each.
    rows = np.ascontiguousarray(padded).view(f"S{width}").ravel().tolist()
    return np.array([*map(_decode, rows)], object).reshape(shape)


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


def _pack_list(items: list[Any], dtype: str, role: str) -> Array:
    """The keys or the values of a map. NumPy's scalars are converted like Python's."""
    if dtype == "string":
        kinds: tuple[type, ...] = (str, bytes)
    elif dtype == "int64":
        kinds = (int, np.integer, np.bool_)
    else:
        kinds = (int, float, np.integer, np.floating, np.bool_)
    for item in items:
        if not isinstance(item, kinds):
            raise TypeError(f"the model expects {role} of type {dtype}, not {item!r}")
    return _pack_strings(items) if dtype == "string" else np.array(items, dtype)


def _pack_map(value: Any, key_dtype: str, dtype: str) -> list[Array]:
    if not isinstance(value, Mapping):
        raise TypeError("the model expects a map, which is a dict")
    return [
        _pack_list(list(value), key_dtype, "keys"),
        _pack_list(list(value.values()), dtype, "values"),
    ]


def _unpack_maps(info: ValueInfo, keys: Array, values: Array) -> Any:
    names, rows = (
        (_unpack_strings(part) if part.dtype == np.uint8 else part).tolist()
        for part in (keys, values)
    )
    if info.is_sequence:
        # This runs for each sample, and is faster than a comprehension.
        return list(map(dict, map(zip, itertools.repeat(names), rows)))
    return dict(zip(names, rows, strict=True))


def pack(info: ValueInfo, value: Any) -> list[Array]:
    """The tensors that stand for an input."""
    if info.key_dtype:
        return _pack_map(value, info.key_dtype, info.dtype)
    is_text = info.dtype == "string"
    dtype = get_dtype(CODES["uint8" if is_text else info.dtype])
    presence = [np.array(value is not None)] if info.is_optional else []
    if info.is_sequence:
        return presence + _pack_sequence([] if value is None else value, dtype)
    if value is None:
        shape = [0 if isinstance(e, str) else e for e in info._stored_shape]
        return [*presence, np.zeros(shape, dtype)]
    return [*presence, _pack_strings(value) if is_text else as_array(value, dtype)]


def _unpack(info: ValueInfo, tensors: Iterator[Array]) -> Any:
    """Takes the tensors of one output."""
    if info.key_dtype:
        return _unpack_maps(info, next(tensors), next(tensors))
    is_present = bool(next(tensors)) if info.is_optional else True
    parts = [next(tensors) for _ in range(1 + info.is_sequence)]
    if not is_present:
        return None
    if info.is_sequence:
        return _unpack_sequence(*parts)
    return _unpack_strings(*parts) if info.dtype == "string" else parts[0]


def unpack(infos: list[ValueInfo], tensors: Iterator[Array]) -> dict[str, Any]:
    """The outputs by name, from the tensors that stand for them."""
    values = {info.name: _unpack(info, tensors) for info in infos}
    for info, rank in zip(filter(lacks_rank, infos), tensors, strict=True):
        padded = values[info.name]
        values[info.name] = padded.reshape(padded.shape[: int(rank)])
    return values
