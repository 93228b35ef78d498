"""What `nagle attach` gains for an ssh upload that is already crawling.

usage: bench/run attach [RUNS]

Each of six runs, or of RUNS, uploads 64 MiB on `lossy` with a seed of its own, and gives it `congestion=bbr` after
six seconds. The three seconds before are compared with the second that ends two seconds after, both by
`nagle status`. The target is eight times the rate in every run, with the data intact by SHA-256. Two labs run at
a time.

A rare switch takes a few seconds. The receiver's window, which the slow transfer has left small, holds the rate flat
for three round trips, and bbr takes that for the link's limit.
"""
import hashlib
import json
import os
from pathlib import Path
from statistics import mean, median

import lab
from tables import figure, heading, ratio, row, times, verdict

# Under Yama only an ancestor may attach, so the shell that starts ssh becomes `nagle attach`.
SCRIPT = """(
  ssh lab sha256sum <../data &
  pid=$!
  sleep 3
  for second in 1 2 3; do nagle status --json before-$second.json $pid >/dev/null; done
  (sleep 1 && nagle status --json after.json $pid >/dev/null) &
  exec nagle attach -p congestion=bbr $pid >/dev/null
) | cat"""


def mbit(report: Path) -> float:
    return float(json.loads(report.read_text())["connections"][0]["bytes_sent_per_second"]) * 8 / 1e6


def rates(seed: int, checksum: str) -> tuple[float, float]:
    with lab.new_folder() as folder:
        if lab.in_lab(f"lossy,seed={seed}", lab.shell(SCRIPT), folder).text.split()[:1] != [checksum]:
            raise lab.Failure(f"run {seed} delivered data with another checksum")
        return mean(map(mbit, folder.glob("before-*.json"))), mbit(folder / "after.json")


def main() -> None:
    runs, _ = lab.arguments(6, ())
    lab.require_bbr()
    data = os.urandom(64 << 20)
    Path("data").write_bytes(data)
    checksum = hashlib.sha256(data).hexdigest()
    results = lab.at_once(2, lambda seed: rates(seed, checksum), range(1, runs + 1))
    heading("run", "before, Mbit/s", "after 1 to 2 s", "speed-up", "target", "result")
    for run, (slow, fast) in enumerate(results, 1):
        row(run, slow, fast, f"{times(fast / slow)}×", "≥ 8×", verdict(fast >= 8 * slow))
    before, after = zip(*results)
    row("median", figure(median(before)), figure(median(after)), ratio(after, before).text("×"), "", "data intact")


if __name__ == "__main__":
    main()
