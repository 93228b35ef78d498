"""How soon a running job's receiver sees the rate that `nagle attach` has given it.

usage: bench/run live [RUNS]

It changes the limit of a job four times, on a link of 40 Mbit/s and 20 ms, with six labs at a time. A figure is the
seconds from calling `attach` to the beginning of the first half second in which the receiver got the new rate, to
within a quarter. The target is 1 s for each of three runs, or of RUNS.

The first step is the slowest, probably because the link's full queue, and a receive window that has been offered
already, must drain. Lifting an upload's limit from outside can be slow too, and the cause of that is not known.
"""
# scene.py has no types.
# mypy: allow-untyped-calls
import math
from statistics import median

import lab
from scene import WARM_UP, Scene, launcher, play, transfer
from tables import heading, judged, row

LINK = 40  # Mbit/s
EVERY = 5  # seconds
DIRECTIONS = ("up", "down")
# Each step's rate, and the range in which it counts as reached.
STEPS = {"4Mbit": (3, 5), "20Mbit": (16, 24), "8Mbit": (6, 10), "none": (30, 50)}


def delay_of(scene: Scene, start: float, least: float, most: float) -> float:
    delays = (step / 20 for step in range(20 * EVERY - 10))
    return next((delay for delay in delays if least <= scene.rate("own", start + delay, start + delay + 0.5) <= most),
                math.inf)


def delays_of(driver: str, direction: str) -> list[float]:
    job = transfer(direction, "own", 0, EVERY * (len(STEPS) + 1), launcher(driver, "congestion=cubic"))
    changes = "".join(f"sleep {EVERY - 0.4}; date +%s.%N >>calls; nagle attach -p {direction}load={rate} $! >&2; "
                      for rate in STEPS)
    scene = play(f"rate={LINK}Mbit,rtt=20ms", LINK, f"{job} & sleep {WARM_UP}; {changes} wait $!")
    calls = [float(line) - scene.zero for line in (scene.directory / "calls").read_text().split()]
    return [delay_of(scene, call, *bounds) for call, bounds in zip(calls, STEPS.values())]


def main() -> None:
    runs, _ = lab.arguments(3, ())
    heading("seconds, ≤ 1: median (most)", *(f"to {rate}" for rate in STEPS))
    for title, driver in ("with the library", "both"), ("from outside", "supervisor"):
        results = lab.at_once(6, lambda direction: delays_of(driver, direction), DIRECTIONS * runs)
        for index, direction in enumerate(DIRECTIONS):
            steps = zip(*results[index::len(DIRECTIONS)])
            row(f"`{direction}load`, {title}",
                *(f"{median(delays):.2f} ({judged(f'{max(delays):.2f}', max(delays) <= 1)})" for delays in steps))


if __name__ == "__main__":
    main()
