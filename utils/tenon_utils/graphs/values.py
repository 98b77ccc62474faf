"""What the parts of the generator ask of values, and how they turn a node down."""

import numpy as np

from tenon_utils.models import Array


class UnfitError(Exception):
    """A node is not valid for its inputs, or has no single right result."""


def need(condition: object) -> None:
    if not condition:
        raise UnfitError


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def is_float(value: Array) -> bool:
    return value.dtype.kind == "f"


def get_largest(value: Array) -> float:
    """Of the finite magnitudes."""
    return float(np.abs(value).max(initial=0, where=np.isfinite(value)))


def has_specials(value: Array) -> bool:
    if not is_float(value):
        return False
    return not np.isfinite(value).all() or bool(np.signbit(value[value == 0]).any())
