"""The measurements of live.sh. Prints a Markdown table, and ends with 1 if a change took over a second."""
import statistics
import sys

from scene import WARM_UP, launcher, play, side_by_side, transfer

RUNS = 3
LINK = 40  # Mbit/s
EVERY = 5  # seconds
# Each step's rate, and the range in which it counts as reached.
STEPS = [("4Mbit", 3, 5), ("20Mbit", 16, 24), ("8Mbit", 6, 10), ("none", 30, 50)]


def delay_of(scene, start, least, most):
    """From the call of attach to the beginning of the first half second with a rate in that range."""
    delays = (step / 20 for step in range(20 * EVERY - 10))
    return next((delay for delay in delays if least <= scene.rate("own", start + delay, start + delay + 0.5) <= most),
                float("inf"))


def delays_of(driver, direction):
    job = transfer(direction, "own", 0, EVERY * (len(STEPS) + 1), launcher(driver, "congestion=cubic"))
    changes = "".join(f"sleep {EVERY - 0.4}; date +%s.%N >>calls; nagle attach -p {direction}load={rate} $! >&2; "
                      for rate, *_ in STEPS)
    scene = play(f"rate={LINK}Mbit,rtt=20ms", LINK, f"{job} & sleep {WARM_UP}; {changes} wait $!")
    calls = [float(line) - scene.zero for line in (scene.directory / "calls").read_text().split()]
    return [delay_of(scene, call, *bounds) for call, (_, *bounds) in zip(calls, STEPS)]


print("| seconds: median (most) |", " | ".join(f"to {rate}" for rate, *_ in STEPS), "|")
print("| --- " * (len(STEPS) + 1) + "|")
slowest = 0
for title, driver in ("with the library", "both"), ("from outside", "supervisor"):
    for direction in "up", "down":
        steps = list(zip(*side_by_side(delays_of, [(driver, direction)] * RUNS)))
        slowest = max(slowest, *map(max, steps))
        cells = (f"{statistics.median(delays):.2f} ({max(delays):.2f})" for delays in steps)
        print(f"| `{direction}load`, {title} |", " | ".join(cells), "|", flush=True)
sys.exit(slowest > 1)
