"""Calls functions in a process of its own, whose crash ends only that one.

Run as a program, it answers pickled calls on its standard input.
"""

import io
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

CPU_SECONDS = 60
# For a deadlock, which uses no CPU.
SECONDS = 1200


class CrashError(Exception):
    """The process ended, or was ended for taking too long."""


class Worker:
    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None

    def close(self) -> int:
        """Gives the exit status."""
        process, self.process = self.process, None
        if process:
            process.communicate()
        return process.returncode if process else 0

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Raises what `function` does."""
        if not self.process:
            command = [sys.executable, "-P", "-m", __name__]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump((function, arguments), self.process.stdin)
            self.process.stdin.flush()
            result: T | Exception = pickle.load(self.process.stdout)
        except (BrokenPipeError, EOFError):
            status = self.close()
            cause = signal.Signals(-status).name if status < 0 else f"status {status}"
            raise CrashError(f"the process ended with {cause}") from None
        if isinstance(result, Exception):
            raise result
        return result


def serve() -> None:
    calls, answers = io.BufferedReader(io.FileIO(0)), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while calls.peek(1):
        function, arguments = pickle.load(calls)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(SECONDS)
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
        signal.alarm(0)
        pickle.dump(result, answers)
        answers.flush()


if __name__ == "__main__":
    serve()
