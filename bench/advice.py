"""What a job gains by following the advice that the summary gives for its program.

usage: bench/run advice [ROUNDS] [NAME]...

Each piece of advice has a job and a link that call for it, in tests/programs/advice.sh. In each of six rounds, or of
ROUNDS, the job runs in a new lab as a user would have it and then as advised, always in that order. Both runs are under
`nagle`, and their times include the login. The target is 1.5 times the speed, with the same work done.

Compression is tried on text; data that is already compressed gains nothing. Without it the link becomes the limit, so
leaving it out gains less on a faster processor, and can fall short of the target there.
"""
import json
from statistics import median

import lab
from tables import heading, judged, ratio, row, seconds

TRIALS = str(lab.TEST_PROGRAMS / "advice.sh")
LEAST_GAIN = 1.5


def times_of(name: str) -> tuple[float, float]:
    with lab.new_folder() as folder:
        lab.execute([TRIALS, name], folder, {"HOME": str(folder)})
        found, advised = (json.loads((folder / each).read_text()) for each in ("found.json", "advised.json"))
        return found["seconds"], advised["seconds"]


def main() -> None:
    names = lab.execute([TRIALS, "--list"]).text.split()
    rounds, words = lab.arguments(6, names)
    heading("advice", "as found", "as advised", f"speed-up, of at least {LEAST_GAIN}×")
    for name in lab.chosen(names, words):
        found, advised = zip(*(times_of(name) for _ in range(rounds)))
        gain = ratio(found, advised)
        row(name, seconds(median(found)), seconds(median(advised)), judged(gain.text("×"), gain.value >= LEAST_GAIN))


if __name__ == "__main__":
    main()
