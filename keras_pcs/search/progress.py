"""How far a whole search has come: a line for each stage, and in a terminal or notebook a bar."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping

from tqdm.auto import tqdm


class Reporter:
    """Estimates the time left from the samples that have gone through the network.

    Args:
        work: What the plan expects of each stage, by its name. Infinity lasts until `deadline`.
        deadline: By `time.monotonic`.
        verbose: 0 shows nothing.
    """

    def __init__(self, work: Mapping[str, float], deadline: float, verbose: int) -> None:
        self._waiting, self._count = dict(work), len(work)
        self._deadline, self._verbose = deadline, verbose
        self._began = self._since = time.monotonic()
        self._name, self._done = "", 0.0
        self._pauses: list[float] = []
        self._bar = tqdm(
            total=1.0,
            bar_format="{l_bar}{bar}| {elapsed}{postfix}",
            miniters=0,
            leave=False,
            disable=None if verbose else True,  # None leaves it out of a log file.
        )

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[list[str]]:
        """Runs a stage, and then prints its line with the words that were added to the list."""
        self._name, self._since, words = name, time.monotonic(), list[str]()
        self._bar.set_description_str(name, refresh=False)
        self.advance(0)
        yield words
        del self._waiting[name]
        number, took = self._count - len(self._waiting), time.monotonic() - self._since
        left = f", about {tqdm.format_interval(self.left)} left" if self._done else ""
        times = tqdm.format_interval(took) + (left if self._waiting else "")
        self.say(f"[{number}/{self._count}] {name}: {' '.join(words)} ({times})")

    @contextlib.contextmanager
    def calibrating(self) -> Iterator[None]:
        """Times what ends a stage. With many classes it takes long, however few the samples."""
        began = time.monotonic()
        yield
        self._pauses.append(time.monotonic() - began)

    def advance(self, work: float) -> None:
        """Counts some samples of the present stage."""
        self._done += work
        self._waiting[self._name] = max(self._waiting[self._name] - work, 0)
        if self._done and not self._bar.disable:
            spent, left = time.monotonic() - self._began, self.left
            self._bar.set_postfix_str(f"about {tqdm.format_interval(left)} left", refresh=False)
            self._bar.update(spent / max(spent + left, 1e-9) - self._bar.n)

    @property
    def left(self) -> float:
        """The seconds that remain, at the pace so far."""
        now, waiting = time.monotonic(), self._waiting.values()
        pace = (now - self._began - sum(self._pauses)) / self._done
        pause = sum(self._pauses) / max(len(self._pauses), 1)
        counted = sum(work * pace + pause * (work > 0) for work in waiting if math.isfinite(work))
        return counted + (max(self._deadline - now, 0) if math.inf in waiting else 0)

    def say(self, text: str) -> None:
        """Prints a line above the bar."""
        if self._verbose:
            with tqdm.external_write_mode():
                print(text, flush=True)

    def close(self) -> None:
        """Removes the bar."""
        self._bar.close()
