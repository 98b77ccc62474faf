"""Times runtimes in turn, so that a change in the machine's speed meets them all."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tenon_utils.models import Array

TURN_SECONDS = 0.05
# Shorter runs are timed several at once, so that the clock's own cost is lost.
SAMPLE_SECONDS = 1e-4


def thread_counts(text: str) -> list[int]:
    counts = sorted({int(word) for word in text.split(",")})
    if counts[0] < 1:
        raise ValueError
    return counts


def other_thread_runs() -> bool:
    for task in Path("/proc/self/task").iterdir():
        try:
            state = (task / "stat").read_text().rpartition(")")[2].split()[0]
        except OSError:
            continue  # It has ended.
        if state == "R" and int(task.name) != threading.get_native_id():
            return True
    return False


def wait_for_workers_to_sleep() -> None:
    """Each runtime spins for a while after a run, which would cost the next a core."""
    deadline = time.monotonic() + 10
    while other_thread_runs():
        if time.monotonic() > deadline:
            sys.exit("error: a worker thread still spins 10 s after the last run")


@dataclass
class Contender:
    """A model that is ready to run, and the least seconds of a run in each turn."""

    run: Callable[[], object]
    outputs: Callable[[], list[Array]]
    turns: list[float] = field(default_factory=list)

    def best(self) -> float:
        return min(self.turns, default=math.inf)

    def take_turn(self, seconds: float) -> None:
        wait_for_workers_to_sleep()
        cpus, run, least = os.sched_getaffinity(0), self.run, math.inf
        batch = range(1 + int(SAMPLE_SECONDS / self.best()))
        # The first run wakes the workers and refills the caches. That matters unless
        # it is so long that a second would use up the budget.
        samples = 1 if self.turns and self.best() > 4 * seconds else 2
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or samples > 0:
            for _ in batch:
                run()
            least = min(least, (time.perf_counter() - start) / len(batch))
            samples -= 1
        self.turns.append(least)
        # OpenVINO may pin the calling thread.
        os.sched_setaffinity(0, cpus)


def race(
    entries: Mapping[str, list[Contender]],
    seconds: float,
    least_rounds: int = 4,
    turn: float = TURN_SECONDS,
) -> dict[str, Contender]:
    """Of each entry's contenders, the fastest in the first third of the time goes on."""
    start, rounds = time.perf_counter(), 0
    left = dict(entries)
    while (spent := time.perf_counter() - start) < seconds or rounds < least_rounds:
        if rounds >= least_rounds // 2 and spent > seconds / 3:
            left = {name: [min(left[name], key=Contender.best)] for name in left}
        order = [contender for group in left.values() for contender in group]
        for step in range(len(order)):
            order[(rounds + step) % len(order)].take_turn(turn)
        rounds += 1
    return {name: min(group, key=Contender.best) for name, group in left.items()}


def noise(first: Contender, second: Contender) -> float:
    """By how much the ratio of their times differs between odd and even rounds."""
    odd, even = (min(first.turns[i::2]) / min(second.turns[i::2]) for i in (0, 1))
    return max(odd / even, even / odd) - 1
