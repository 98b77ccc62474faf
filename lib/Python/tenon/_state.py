"""A session, which keeps a model's state from one run to the next."""

import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tenon import _native
from tenon._tensors import Array, from_tensor

if TYPE_CHECKING:
    from tenon._model import Model


class Session:
    """From `Model.session`. It has its own state, memory and threads.

    Calls from several threads take turns. A run that fails leaves the state as it was.
    """

    model: "Model"

    def __init__(self, model: "Model", threads: int) -> None:
        self.model, self._threads = model, threads
        self._lock = threading.Lock()
        # A model may compile variants, so the code is known only in a run.
        self._code: tuple[_native.Model, int] | None = None
        self._native: _native.Session | None = None
        # The states that no longer have their first value.
        self._changed: set[int] = set()

    def _open(self, code: "Model", threads: int) -> _native.Session:
        if code._native is None:
            raise code._refuse_rank()
        if self._native is None or self._code != (code._native, threads):
            opened = code._native.open_session(threads)
            for index in self._changed:
                assert self._native
                opened.set_state(index, self._native.get_state(index))
            self._code, self._native = (code._native, threads), opened
        return self._native

    def _get_native(self) -> _native.Session:
        return self._native or self._open(self.model, self._threads)

    def _run(
        self,
        inputs: Mapping[str, Any],
        threads: int,
        is_cancelled: Callable[[], object] | None,
        buffers: Mapping[str, Array] | None = None,
    ) -> dict[str, Any]:
        code, tensors = self.model._prepare(inputs, is_cancelled)
        bound = code._list_buffers(buffers)
        with self._lock:
            results = self._open(code, threads).run(tensors, bound, is_cancelled)
            self._changed.update(range(len(code.states)))
        return code._name_outputs(results)

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        is_cancelled: Callable[[], object] | None = None,
    ) -> dict[str, Any]:
        """As `Model.run`."""
        return self._run(inputs, self._threads, is_cancelled)

    def get_state(self) -> dict[str, Array]:
        """A copy of each state, by the name that it has as an input of the source."""
        with self._lock:
            native = self._get_native()
            return {
                info.name: from_tensor(native.get_state(index))
                for index, info in enumerate(self.model.states)
            }

    def set_state(self, states: Mapping[str, Any]) -> None:
        """Copies tensors into the states that it names, one after another."""
        self.model._check_names(states, self.model.states, "state")
        with self._lock:
            for index, info in enumerate(self.model.states):
                if info.name in states:
                    (tensor,) = self.model._pack(info, states[info.name], "state")
                    self._get_native().set_state(index, tensor)
                    self._changed.add(index)

    def reset(self) -> None:
        """Makes every state as it was in the new session."""
        with self._lock:
            self._changed.clear()
            if self._native:
                self._native.reset()

    def truncate(self, length: int) -> None:
        """Cuts every state back to its first `length` positions, as for a KV cache.

        If one is shorter, or does not grow along any axis, it raises `Error`.
        """
        with self._lock:
            self._get_native().truncate(length)
