"""The package's exception and warning."""

import enum


class Status(enum.IntEnum):
    """Those of `TenonStatus` that the package tells apart."""

    INVALID_ARGUMENT = 1
    INVALID_MODEL = 2
    RUN_FAILED = 4
    CANCELLED = 6


class Error(RuntimeError):
    """An error in a model, a file, an option's value or a run. Its text is what `tenon` prints."""

    __module__ = "tenon"
    _status: int = Status.INVALID_MODEL


class CompileWarning(UserWarning):
    """A warning of the compiler's. Its text is what `tenon` prints."""

    __module__ = "tenon"
