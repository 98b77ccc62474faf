"""Spells keyword arguments as the flags of `tenon compile`, from the compiler's own table."""

import difflib
import functools
import operator
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tenon import _native
from tenon._tensors import Tensor, as_array, to_tensor
from tenon.plugin import Plugin


@dataclass
class Options:
    flags: list[str] = field(default_factory=list)
    # What no flag can carry.
    frozen: dict[str, Tensor] = field(default_factory=dict)
    plugins: list[Plugin] = field(default_factory=list)
    # Holds the arrays that flags name as files.
    folder: str = ""

    def save(self, array: Any) -> str:
        if not self.folder:
            self.folder = tempfile.mkdtemp(prefix="tenon-")
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        path = os.path.join(self.folder, f"{len(self.flags)}.npy")
        np.save(path, as_array(array))
        return path


class Flag(NamedTuple):
    name: str
    keyword: str
    # The flag's type: what each value is, and whether one use takes several.
    kind: str
    is_list: bool
    # For the reference page.
    value_name: str
    help: str


def get_flags() -> list[Flag]:
    return [Flag(*row) for row in _native.list_flags()]


@functools.cache
def _get_table() -> dict[str, Flag]:
    """Each flag by its keyword, in the singular and the plural."""
    own = {flag.keyword: flag for flag in get_flags()}
    plurals = {
        name + ("es" if name.endswith("s") else "s"): flag
        for name, flag in own.items()
        if flag.kind != "switch"
    }
    return plurals | own


def suggest(word: str, candidates: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(candidates), 1)
    return f"; did you mean '{close[0]}'?" if close else ""


def _is_text(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _spell(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, os.PathLike | bytes) else str(value)


def _escape(name: object) -> str:
    return _spell(name).replace(",", "\\,").replace("=", "\\=")


def _spell_shape(shape: Iterable[Any]) -> str:
    return "x".join(
        "?" if e is None else f"[{e}]" if isinstance(e, str) else str(operator.index(e))
        for e in shape
    )


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _add(options: Options, flag: Flag, value: Any) -> None:
    if isinstance(value, Mapping):
        for name, item in value.items():
            if flag.kind == "constant" and not _is_text(item):
                options.frozen[name] = to_tensor(as_array(item))
                continue
            if flag.kind == "sample" and not _is_text(item):
                item = options.save(item)
            is_shape = flag.kind == "shape" and not _is_text(item)
            text = _spell_shape(item) if is_shape else _spell(item)
            options.flags.append(f"{flag.name}={_escape(name)}={text}")
    elif isinstance(value, list | tuple) and flag.is_list:
        if value:
            options.flags.append(f"{flag.name}={','.join(map(_escape, value))}")
    else:
        for item in as_list(value):
            if flag.kind == "plugin" and isinstance(item, Plugin):
                options.plugins.append(item)
            elif flag.kind == "sample" and isinstance(item, Mapping):
                _add(options, flag, item)
            elif flag.kind == "sample" and not _is_text(item):
                options.flags.append(f"{flag.name}={options.save(item)}")
            else:
                options.flags.append(f"{flag.name}={_spell(item)}")


def parse_options(given: Mapping[str, Any]) -> Options:
    options, table = Options(), _get_table()
    for name, value in given.items():
        if name not in table:
            raise TypeError(f"there is no option '{name}'{suggest(name, table)}")
        flag = table[name]
        if value is None:
            continue
        if flag.kind != "switch":
            _add(options, flag, value)
        elif value not in (True, False):
            raise TypeError(f"the option '{name}' must be True or False")
        elif value:
            options.flags.append(flag.name)
    return options
