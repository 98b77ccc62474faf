"""Picks the next token from its logits."""

import math

import numpy as np

from tenon._errors import Error
from tenon._tensors import Array


class Sampler:
    def __init__(
        self, temperature: float | None, top_k: int, top_p: float, seed: int | None
    ) -> None:
        if temperature is None:
            temperature = 1.0 if top_k or top_p < 1 else 0.0
        if not 0 <= temperature < math.inf:
            raise ValueError(f"the temperature must be 0 or more, not {temperature}")
        if top_k < 0:
            raise ValueError(f"top_k must be 0 or more, not {top_k}")
        if not 0 < top_p <= 1:
            raise ValueError(f"top_p must be above 0 and at most 1, not {top_p}")
        self.temperature, self.top_k, self.top_p = temperature, top_k, top_p
        self.random = np.random.default_rng(seed)

    def pick(self, logits: Array) -> int:
        best = int(logits.argmax())
        if not math.isfinite(logits[best]):
            raise Error(f"error: the largest of the model's logits is {logits[best]}")
        if self.temperature == 0:
            return best
        tokens = np.arange(len(logits))
        if 0 < self.top_k < len(logits):
            tokens = np.argpartition(logits, -self.top_k)[-self.top_k :]
        weights = np.exp(
            (logits[tokens].astype(np.float64) - float(logits[best])) / self.temperature
        )
        weights /= weights.sum()
        if self.top_p < 1:
            # The rest add up to less than what is left out, so they need no sorting.
            likely = np.flatnonzero(weights >= (1 - self.top_p) / len(weights))
            order = likely[np.argsort(-weights[likely], kind="stable")]
            order = order[: np.searchsorted(weights[order].cumsum(), self.top_p) + 1]
            tokens, weights = tokens[order], weights[order]
        sums = weights.cumsum()
        return int(tokens[np.searchsorted(sums, (1 - self.random.random()) * sums[-1])])
