"""Timing side by side, and the tables that report it."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass


def medians(rounds: int, *works: Callable[[int], object], burst: int = 1) -> list[float]:
    """Each work's median time in milliseconds. They take turns, so that a noisy moment costs them alike."""
    times: list[list[float]] = [[] for _ in works]
    for first in range(0, rounds + burst, burst):
        for work, taken in zip(works, times, strict=True):
            for number in range(first, first + burst):
                start = time.perf_counter()
                work(number)
                taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken[burst:]) for taken in times]  # the first turn warms up


@dataclass(frozen=True)
class Ratio:
    """Our figure against another. `most` is the highest ratio that meets the target."""

    work: str
    against: str
    ours: float
    other: float
    most: float
    unit: str = "ms"

    def row(self) -> list[str]:
        ratio = self.ours / self.other
        shown, target = f"{ratio:.2f}×", f"at most {self.most:.3g}×"
        if self.most < 1 and (1 / self.most).is_integer():
            shown, target = f"{1 / ratio:.1f}× faster", f"{1 / self.most:.3g}× faster"
        figures = [
            f"{figure:,.0f} {self.unit}" if figure >= 100 else f"{figure:.3g} {self.unit}"
            for figure in (self.ours, self.other)
        ]
        return [
            self.work,
            figures[0],
            self.against,
            figures[1],
            shown,
            target,
            "met" if ratio <= self.most else "MISSED",
        ]


RATIO_HEADERS = ("Work", "Ours", "Against", "Theirs", "Ratio", "Target", "")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Markdown, a row as soon as it is measured."""
    print(f"\n| {' | '.join(headers)} |\n|{'---|' * len(headers)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
