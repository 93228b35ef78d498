"""What `nagle attach` gains for an ssh upload that is already crawling.

usage: bench/run attach [RUNS]

Each of six runs, or of RUNS, uploads 64 MiB on `lossy` with a seed of its own, and gives it `congestion=bbr` after
six seconds. The three seconds before are compared with the second that ends two seconds after, both by
`nagle status`. The target is eight times the rate in every run, with the data intact by SHA-256.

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


def main() -> None:
    runs, _ = lab.arguments(6, ())
    lab.require_bbr()
    data = os.urandom(64 << 20)
    Path("data").write_bytes(data)
    heading("run", "before, Mbit/s", "after 1 to 2 s", "speed-up", "target", "result")
    before, after = [], []
    for run in range(1, runs + 1):
        with lab.new_folder() as folder:
            arrived = lab.in_lab(f"lossy,seed={run}", lab.shell(SCRIPT), folder).text
            if arrived.split()[:1] != [hashlib.sha256(data).hexdigest()]:
                raise lab.Failure(f"run {run} delivered data with another checksum")
            before.append(mean(map(mbit, folder.glob("before-*.json"))))
            after.append(mbit(folder / "after.json"))
        gain = after[-1] / before[-1]
        row(run, before[-1], after[-1], f"{times(gain)}×", "≥ 8×", verdict(gain >= 8))
    row("median", figure(median(before)), figure(median(after)), ratio(after, before).text("×"), "", "data intact")


if __name__ == "__main__":
    main()
