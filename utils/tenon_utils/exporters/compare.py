"""Runs one exported model in Tenon, and compares the outputs with the expected ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon_utils.exporters.model import Exported, Precision

# For outputs that hold only rounding noise.
LEAST_TOLERANCE = 1e-6
# Values from here on are masks, such as -1e9, and do not widen the tolerance of the others.
MASK_MAGNITUDE = 1e8


def compare_tensors(
    got: NDArray[Any], want: NDArray[Any], precision: Precision
) -> Iterator[str]:
    is_text = got.dtype.kind in "OU" and want.dtype.kind in "OU"
    if got.shape != want.shape or (got.dtype != want.dtype and not is_text):
        yield f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        return
    if want.dtype.kind in "fc":
        magnitudes = np.nan_to_num(np.abs(want).astype(np.float64), posinf=0)
        largest = magnitudes[magnitudes < MASK_MAGNITUDE].max(initial=0)
        allowed = precision.value * np.maximum(magnitudes, largest)
        close = np.isclose(
            got, want, rtol=0, atol=np.maximum(allowed, LEAST_TOLERANCE), equal_nan=True
        )
    elif precision is Precision.QUANTIZED and want.dtype in (np.int8, np.uint8):
        close = np.abs(got.astype(int) - want) <= 1
    else:
        close = np.asarray(got == want)
    if not close.all():
        first = np.argmin(close)
        yield (
            f"differs in {np.count_nonzero(~close)} of {want.size} values, "
            f"first {got.flat[first]} for {want.flat[first]}"
        )


def compare(got: Any, want: Any, precision: Precision) -> Iterator[str]:
    """Yields the differences."""
    if isinstance(want, np.ndarray | np.generic) and isinstance(got, np.ndarray):
        yield from compare_tensors(got, np.asarray(want), precision)
    elif type(got) is not type(want):
        yield f"is a {type(got).__name__}, not a {type(want).__name__}"
    elif isinstance(want, list):
        if len(got) != len(want):
            yield f"has {len(got)} members, not {len(want)}"
        for index, pair in enumerate(zip(got, want, strict=False)):
            yield from (f"[{index}] {text}" for text in compare(*pair, precision))
    elif isinstance(want, dict):
        if got.keys() != want.keys():
            yield f"has the keys {list(got)}, not {list(want)}"
        else:
            values = np.array([got[key] for key in want])
            yield from compare_tensors(values, np.array([*want.values()]), precision)
    else:
        yield from compare_tensors(np.asarray(got), np.asarray(want), precision)


def judge(model: Exported) -> tuple[str, str]:
    """Gives "matched", "refused" or "wrong", and the reason."""
    import tenon

    try:
        session = tenon.InferenceSession(model.path, **model.options)
    except tenon.Error as error:
        return "refused", str(error)
    for index, run in enumerate(model.runs):
        try:
            outputs = session.run(list(run.outputs), dict(run.inputs))
        except tenon.Error as error:
            return "refused", f"run {index}: {error}"
        for (name, want), got in zip(run.outputs.items(), outputs, strict=True):
            for difference in compare(got, want, model.precision):
                return "wrong", f"run {index}: output '{name}' {difference}"
    return "matched", ""
