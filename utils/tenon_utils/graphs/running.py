"""Compiles and runs a model with Tenon, in this process."""

import ctypes
import mmap
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import tenon

from tenon_utils.models import Array

LIBC = ctypes.CDLL(None)


class FaultError(Exception):
    """Tenon failed on a valid graph, or gave a wrong result."""


def guard(value: Array) -> Array:
    """A copy that ends where its memory does, so that a read past its end is a crash."""
    end = -(-value.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    last_page = ctypes.c_void_p(memory.ctypes.data + end)
    if LIBC.mprotect(last_page, ctypes.c_size_t(mmap.PAGESIZE), 0):
        raise OSError("cannot protect a page")
    copy = memory[end - value.nbytes : end].view(value.dtype).reshape(value.shape)
    copy[...] = value
    return copy


def run_tenon(
    model: bytes,
    options: dict[str, Any],
    runs: Sequence[dict[str, Array]],
    threads: int,
) -> tuple[list[dict[str, Array]], list[str]]:
    """The outputs of each run, and the compiler's messages."""
    outputs: list[dict[str, Array]] = []
    with warnings.catch_warnings(record=True) as messages:
        warnings.simplefilter("always")
        try:
            compiled = tenon.compile(model, **options)
            # Last to first, so that the NaNs of special floats are left in the arena.
            for feeds in reversed(runs):
                inputs = {name: guard(value) for name, value in feeds.items()}
                outputs.insert(0, compiled.run(inputs, threads=threads))
        except tenon.Error as refusal:
            lines = [x for x in str(refusal).splitlines() if " fired" not in x]
            raise FaultError("\n".join(lines)) from None
    return outputs, [str(message.message) for message in messages]
