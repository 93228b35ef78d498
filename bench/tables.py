"""Markdown tables, the marks against targets, and the one formula for a ratio and its interval."""
import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

MISSED = "missed**"  # every miss ends so, which is how the runner knows of it


def row(*cells: object) -> None:
    print("|", " | ".join(figure(cell) if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def figure(value: float) -> str:
    """Three significant digits, or a whole number."""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def seconds(value: float) -> str:
    return f"{figure(value * 1000)} ms" if value < 1 else f"{figure(value)} s"


def times(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def judged(text: str, is_met: bool) -> str:
    """A figure, marked if it misses its target."""
    return text if is_met else f"**{text} {MISSED}"


def verdict(is_met: bool) -> str:
    return "met" if is_met else f"**{MISSED}"


@dataclass(frozen=True)
class Ratio:
    value: float
    interval: tuple[float, float] | None

    def text(self, unit: str = "") -> str:
        bounds = " ({} to {})".format(*map(times, self.interval)) if self.interval else ""
        return f"{times(self.value)}{unit}{bounds}"


def ratio(above: Iterable[float], below: Iterable[float]) -> Ratio:
    """The median of the rounds' ratios, with the order statistics that bound it at 95% or more.

    Each ratio lies below the true median with a chance of a half, so the count of those that do is binomial. Fewer than
    six rounds give no interval, since all of five fall on one side more often than one time in twenty.
    """
    ratios = sorted(a / b for a, b in zip(above, below, strict=True))
    rounds = len(ratios)
    outside = sum(40 * sum(math.comb(rounds, k) for k in range(n + 1)) <= 2**rounds for n in range(rounds))
    return Ratio(statistics.median(ratios), (ratios[outside - 1], ratios[-outside]) if outside else None)
