"""How fast a core runs over time, by a small job that takes under a hundredth of it."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean


class CoreSpeed:
    def __init__(self) -> None:
        self.samples: list[tuple[float, float]] = []
        self.done = threading.Event()

    def watch(self, core: int) -> None:
        os.sched_setaffinity(0, {core})
        while not self.done.wait(0.02):
            self.samples.append((time.monotonic(), 1 / min(seconds_of_job() for _ in range(3))))

    def between(self, start: float, end: float) -> float:
        """Jobs a second, between two readings of `time.monotonic`."""
        return fmean(speed for at, speed in self.samples if start <= at < end)


def seconds_of_job() -> float:
    """It counts only the time that the job has the core, so the host's load does not show in it."""
    began = time.thread_time()
    sum(range(2000))
    return time.thread_time() - began


@contextmanager
def core_speed(core: int) -> Iterator[CoreSpeed]:
    speed = CoreSpeed()
    thread = threading.Thread(target=speed.watch, args=(core,), daemon=True)
    thread.start()
    try:
        yield speed
    finally:
        speed.done.set()
        thread.join()
