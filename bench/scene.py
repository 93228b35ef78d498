"""Runs transfers of stream.py in a lab, beside a ping, and reads back what their receivers saw."""
import re
import shlex
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lab import TEST_PROGRAMS, at_once, budget, in_lab

STREAM = shlex.join([sys.executable, "-S", str(TEST_PROGRAMS / "stream.py")])
WARM_UP = 3  # seconds from the start of a lab to that of its scene


def launcher(driver, policy):
    """The supervisor steers a command that has dropped the library, as it does a Go program."""
    return {"library": f"nagle run -p {policy} --", "supervisor": f"nagle -q -p {policy} env -u LD_PRELOAD",
            "both": f"nagle -q -p {policy}"}[driver]


def transfer(direction, name, start, end, under="", connections=1):
    return f"START=$((${{zero%.*}} + {WARM_UP + start})).${{zero#*.}} {under} {STREAM} {direction} {name} {end - start} {connections}"


@dataclass
class Scene:
    """Times are in seconds from the start, and rates in Mbit/s."""
    directory: Path
    zero: float
    errors: str

    def arrivals(self, name):
        lines = (line.split() for line in (self.directory / name).read_text().splitlines())
        return [(float(moment) - self.zero, int(number), int(count)) for moment, number, count in lines]

    def rate(self, name, start, end):
        return sum(count for moment, _, count in self.arrivals(name) if start < moment <= end) * 8e-6 / (end - start)

    def time_to_reach(self, name, rate, start, end):
        """From `start` to the beginning of the first two seconds that have this rate."""
        delays = (step / 4 for step in range(int((end - start - 2) * 4) + 1))
        return next((delay for delay in delays if self.rate(name, start + delay, start + delay + 2) >= rate), float("inf"))

    def longest_silence(self, name, end):
        times = {}
        for moment, number, _ in self.arrivals(name):
            times.setdefault(number, []).append(moment)
        return max(later - earlier for series in times.values() for earlier, later in zip(series, series[1:] + [end]))

    def ping(self, start, end):
        """The median, in milliseconds."""
        answers = re.findall(r"\[([\d.]+)\].*time=([\d.]+)", (self.directory / "ping").read_text())
        return statistics.median(float(rtt) for moment, rtt in answers if start < float(moment) - self.zero <= end)


def play(link, mbit, *commands):
    """Runs the shell commands side by side. `mbit` is the most that they can move."""
    directory = Path(tempfile.mkdtemp(dir="."))
    script = "export zero=$(date +%s.%N | tee zero); ping -D -i 0.073 lab >ping & jobs=; "
    script += "".join(f'({command}) & jobs="$jobs $!"; ' for command in commands) + "for job in $jobs; do wait $job || exit; done"
    with budget.spend(mbit):
        output = in_lab(link, ["sh", "-c", script], directory, f"{STREAM} serve")
    return Scene(directory, float((directory / "zero").read_text()) + WARM_UP, output.errors)


def side_by_side(function, cases):
    return at_once(64, lambda case: function(*case), cases)
