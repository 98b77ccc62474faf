"""Streams token ids from a decoder, or from an encoder and a decoder."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tenon._errors import Error
from tenon._exports import Parts, load_parts
from tenon._model import FilePath, Model
from tenon._sampling import Sampler
from tenon._tensors import Array


def _feed(
    model: Model, tokens: list[int], past: int, known: Mapping[str, Any]
) -> dict[str, Any]:
    """A decoder's inputs for `tokens`, which follow `past` others."""
    feed, end = {}, past + len(tokens)
    for info in model.inputs:
        name = info.name.removeprefix("decoder_")
        if info.name in known:
            feed[info.name] = known[info.name]
        elif name == "input_ids":
            feed[info.name] = np.array([tokens], info.dtype)
        elif name == "attention_mask":
            feed[info.name] = np.ones((1, end), info.dtype)
        elif name in ("position_ids", "cache_position"):
            shape = [e if isinstance(e, int) else 1 for e in (info.shape or ())[:-1]]
            feed[info.name] = np.tile(
                np.arange(past, end, dtype=info.dtype), [*shape, 1]
            )
    return feed


def _get_logits(outputs: Mapping[str, Array]) -> Array:
    logits = outputs.get("logits", next(iter(outputs.values())))
    last: Array = logits.reshape(-1, logits.shape[-1])[-1]
    return last


def _name_as_inputs(outputs: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name.replace("present", spelling, 1): value
        for name, value in outputs.items()
        for spelling in ("past_key_values", "past")
        if name.startswith("present")
    }


class Generator:
    """A language model that is ready for `generate`, with a session of its own.

    `model` is the folder that optimum or onnxruntime-genai has exported, a decoder's file, or
    a `Model` whose cache is state. `options` are those of `compile`, and what is compiled is
    cached. A prompt runs `chunk` tokens at a time, which bounds the memory. If it starts as
    the last one did, as in a chat, only the rest is computed.
    """

    def __init__(
        self,
        model: FilePath | Model,
        *,
        threads: int = 0,
        chunk: int = 512,
        device: str = "auto",
        **options: Any,
    ) -> None:
        if chunk < 1:
            raise ValueError(f"a chunk must have at least one token, not {chunk}")
        if isinstance(model, Model) and options:
            raise TypeError("a model that is compiled takes no options")
        self._parts = (
            Parts(model)
            if isinstance(model, Model)
            else load_parts(model, device, options)
        )
        step = self._parts.step
        if not step.states:
            raise step._refuse("the decoder has no state; compile it with --state auto")
        self._threads, self._chunk = threads, chunk
        self._session = step.session(threads=threads)
        # Those that the state holds.
        self._tokens: list[int] = []
        # Whether the state depends on more than those.
        self._had_inputs = False
        # The stream that the state belongs to.
        self._owner = object()

    def _encode(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """What the decoder takes from the encoder."""
        assert self._parts.encoder
        feed = dict(inputs)
        if "attention_mask" in self._parts.encoder._names and "input_ids" in feed:
            feed.setdefault("attention_mask", np.ones_like(feed["input_ids"]).tolist())
        outputs = self._parts.encoder.run(feed, threads=self._threads)
        return _name_as_inputs(outputs) | {
            "encoder_hidden_states": next(iter(outputs.values())),
            "encoder_attention_mask": feed.get("attention_mask"),
        }

    def _rewind(self, prompt: list[int]) -> None:
        """Keeps the tokens that `prompt` starts with, apart from its last."""
        common = [*map(operator.eq, self._tokens, prompt[:-1]), False].index(False)
        try:
            if 0 < common < len(self._tokens):
                # This fails unless the state still has every token.
                self._session.truncate(len(self._tokens))
                self._session.truncate(common)
        except Error:
            common = 0
        del self._tokens[common:]
        if not common:
            self._session.reset()

    def _advance(self, tokens: list[int], known: Mapping[str, Any]) -> Array:
        """Adds tokens to the state, and gives the logits of the next."""
        for start in range(0, len(tokens), self._chunk):
            part, held = tokens[start : start + self._chunk], self._tokens
            # After an interrupt, it would not be known whether the run had ended.
            self._tokens = []
            outputs = self._session.run(_feed(self._parts.step, part, len(held), known))
            held += part
            self._tokens = held
        return _get_logits(outputs)

    def _start(
        self, prompt: list[int], inputs: Mapping[str, Any] | None
    ) -> tuple[Array, dict[str, Any]]:
        """Runs the prompt. Gives its logits, and the inputs that stay the same."""
        step, first = self._parts.step, self._parts.first
        known = (
            self._encode(inputs or {}) if self._parts.encoder else dict(inputs or {})
        )
        if not self._parts.encoder:
            step._check_names(known, step.inputs, "input")
        self._rewind([] if known or self._had_inputs else prompt)
        self._had_inputs = bool(known)
        if first is None:
            return self._advance(prompt[len(self._tokens) :], known), known
        # A merged decoder has the inputs of its other branch too.
        empty = {
            info.name: np.zeros(
                [1, *(0 if isinstance(e, str) else e for e in info.shape[1:])],
                info.dtype,
            )
            for info in first.inputs
            if info.name.startswith("past") and info.shape
        }
        outputs = first.run(
            _feed(first, prompt, 0, empty | known), threads=self._threads
        )
        known |= _name_as_inputs(outputs)
        self._session.set_state({info.name: known[info.name] for info in step.states})
        self._tokens = list(prompt)
        return _get_logits(outputs), known

    def _stream(
        self,
        prompt: list[int],
        inputs: Mapping[str, Any] | None,
        count: int,
        stop: set[int],
        sampler: Sampler,
    ) -> Iterator[int]:
        owner = self._owner = object()
        never = np.array(self._parts.get_tokens("suppress_tokens"), np.int64)
        not_first = self._parts.get_tokens("begin_suppress_tokens")
        logits, known = self._start(prompt, inputs)
        for index in range(count):
            hidden = never if index else np.append(never, not_first).astype(np.int64)
            logits[hidden[hidden < len(logits)]] = -np.inf
            token = sampler.pick(logits)
            if token in stop:
                return
            yield token
            if self._owner is not owner:
                raise self._parts.step._refuse("a later call has taken this generator")
            if index + 1 < count:
                logits = self._advance([token], known)


def generate(
    model: FilePath | Model | Generator,
    prompt: Iterable[int] = (),
    *,
    inputs: Mapping[str, Any] | None = None,
    max_new_tokens: int = 256,
    stop: Iterable[int] | None = None,
    temperature: float | None = None,
    top_k: int = 0,
    top_p: float = 1.0,
    seed: int | None = None,
    **options: Any,
) -> Iterator[int]:
    """Gives the ids of the tokens that follow `prompt`, each as soon as it is known.

    `model` and `options` are as for `Generator`; pass one of those to keep the model loaded.
    `inputs` are those of the encoder, or any others that the decoder needs. It ends before a
    token of `stop`. By default those are the `eos_token_id` of the exporter's configuration,
    whose `suppress_tokens` and `decoder_start_token_id` apply too.

    It takes the likeliest token unless `temperature` is positive, or `top_k` or `top_p` is set.
    """
    sampler = Sampler(temperature, top_k, top_p, seed)
    tokens = [operator.index(token) for token in prompt]
    if max_new_tokens < 0:
        raise ValueError(f"max_new_tokens must be 0 or more, not {max_new_tokens}")
    if not isinstance(model, Generator):
        model = Generator(model, **options)
    elif options:
        raise TypeError(f"'{next(iter(options))}' is an option of the Generator")
    parts = model._parts
    tokens = tokens or parts.get_tokens("decoder_start_token_id")
    if not tokens or min(tokens) < 0:
        raise ValueError("the prompt needs a token, and none may be negative")
    ends = set(parts.get_tokens("eos_token_id") if stop is None else stop)
    return model._stream(tokens, inputs, max_new_tokens, ends, sampler)
