"""Compiles a model again, for inputs that its first compilation cannot take."""

import dataclasses
import hashlib
import os
import stat
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from tenon._errors import Error
from tenon._options import Options, parse_options
from tenon._tensors import Array, to_tensor

Compiled = TypeVar("Compiled")

# Each holds a copy of the weights.
MOST_VARIANTS = 8


def _identify(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class KeptSource:
    """A source model that can be read again, also once its file is moved or deleted."""

    def __init__(self, path: str, content: bytes | None) -> None:
        """Raises OSError for a pipe, and for a `.tenon` file, whose signature is settled."""
        self._path, self._content = path, content
        if content is None:
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise OSError("this is not a regular file")
            self._descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)
            self._identity = _identify(os.fstat(self._descriptor))
            self._absolute = os.path.abspath(path)
            content = os.pread(self._descriptor, 8, 0)
        if content[4:8] == b"TNON":
            raise OSError("this is not a source model")

    def get(self) -> tuple[str, bytes | None]:
        """The path, and the content unless the path still leads to it."""
        if self._content is not None:
            return self._path, self._content
        for path in (self._path, self._absolute):
            if os.path.exists(path) and _identify(os.stat(path)) == self._identity:
                return path, None
        status = os.fstat(self._descriptor)
        if _identify(status) != self._identity:
            raise Error(
                f"{self._path}: error: these inputs need another compilation, but "
                "the file has changed since the first"
            )
        # One read gives all of a model, which protobuf limits to 2 GiB.
        return self._absolute, os.pread(self._descriptor, status.st_size, 0)


@dataclasses.dataclass
class Demand:
    """What a run needs of a compilation."""

    shapes: dict[str, tuple[int, ...]]
    """For each tensor that the model gives no rank."""
    overrides: Mapping[str, Array | None]
    """For each initializer that is fed, its tensor if that could be frozen."""


@dataclasses.dataclass(frozen=True)
class _Attempt:
    shapes: dict[str, tuple[int | None, ...]]
    overridable: list[str]
    frozen: dict[str, Array]

    def get_key(self) -> Hashable:
        digests = tuple(
            (name, a.dtype, a.shape, hashlib.sha256(a.tobytes()).digest())
            for name, a in self.frozen.items()
        )
        return tuple(self.shapes.items()), tuple(self.overridable), digests


def _list_attempts(demand: Demand) -> Iterator[_Attempt]:
    """From the one that serves the most runs to the one that most ops can take."""
    names = list(demand.overrides)
    ranks = {name: (None,) * len(shape) for name, shape in demand.shapes.items()}
    yield _Attempt(dict(ranks), names, {})
    yield _Attempt(dict(demand.shapes), names, {})
    # Integers may be axes, or a shape, which some ops need as a constant.
    for kinds in ("biu", None):
        frozen = {
            name: array
            for name, array in demand.overrides.items()
            if array is not None and (kinds is None or array.dtype.kind in kinds)
        }
        yield _Attempt(
            dict(demand.shapes), [name for name in names if name not in frozen], frozen
        )


class Variants(Generic[Compiled]):
    """The latest compilations of one source. Several threads may use it at once."""

    def __init__(
        self,
        source: KeptSource,
        options: Options,
        compile: Callable[[str, bytes | None, Options], Compiled],
    ) -> None:
        self._source, self._options, self._compile = source, options, compile
        # The caller may change its arrays.
        self._frozen = {n: (code, a.copy()) for n, (code, a) in options.frozen.items()}
        self._compiled: dict[Hashable, Compiled] = {}
        self._refused: set[Hashable] = set()

    def find(self, demand: Demand) -> tuple[Compiled, list[str]]:
        """Gives a model for the demand, and the inputs that are frozen in it."""
        refusal = None
        for attempt in _list_attempts(demand):
            key = attempt.get_key()
            found = self._compiled.pop(key, None)
            if found is None and key not in self._refused:
                try:
                    found = self._make(attempt)
                except Error as error:
                    self._refused.add(key)
                    refusal = error
            if found is not None:
                self._compiled[key] = found
                for oldest in list(self._compiled)[:-MOST_VARIANTS]:
                    self._compiled.pop(oldest, None)
                return found, list(attempt.frozen)
        # The cause may pass, as a lack of memory does.
        self._refused.clear()
        if refusal is None:
            return self.find(demand)
        raise refusal

    def _make(self, attempt: _Attempt) -> Compiled:
        added = parse_options(
            {"input_shape": attempt.shapes, "overridable": attempt.overridable}
        )
        frozen = {name: to_tensor(array) for name, array in attempt.frozen.items()}
        options = dataclasses.replace(
            self._options,
            flags=self._options.flags + added.flags,
            frozen=self._frozen | frozen,
        )
        return self._compile(*self._source.get(), options)
