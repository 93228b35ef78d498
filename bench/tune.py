"""How often `nagle tune` gives the right answer with its default budget.

usage: [SIDE_BY_SIDE=N] bench/run tune [RUNS] [wifi-qos|lossy|longfat|dsl|loopback]...

It runs 20 times on each link, or RUNS times, each with a seed of its own. An answer is right if it has the link's one
cause, its policy and a right cipher, and came within 60 s. The target is 19 in 20. Wrong answers go to stderr in full.
The links that need little CPU run side by side.

Only loopback calls for another cipher. The right ones are found another way: they are within a tenth of the fastest,
by the median of whole transfers under `nagle measure`. Keeping ssh's own is right if that is within 15%. Loopback can
miss the target on a machine whose plain runs vary twofold: `tune` then says that the cipher looked faster but was not
confirmed.
"""
import json
import os
import shlex
import sys
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from statistics import median

import lab
from tables import heading, judged, row, seconds


@dataclass(frozen=True)
class Link:
    cause: str
    policy: str
    labs_per_two_cores: int


LINKS = {"wifi-qos": Link("marking", "tos=none", 5), "lossy": Link("loss", "congestion=bbr", 5),
         "longfat": Link("ssh-window", "off", 3), "dsl": Link("link", "off", 5), "loopback": Link("cpu", "off", 0)}
starting = threading.Lock()


def fastest_ciphers() -> list[str | None]:
    """None stands for ssh's own choice."""
    settings = lab.execute(["ssh", "-G", "-F", "none", "localhost"]).text.splitlines()
    ciphers = next(line.split()[1] for line in settings if line.startswith("ciphers "))
    with lab.new_folder() as folder:
        (folder / "data").write_bytes(os.urandom(1 << 20) * 256)
        lab.in_lab("loopback", ["nagle", "measure", "-p", "off", "--runs", "5", "--scan", f"cipher={ciphers}",
                                "--input", "data", "--json", "ciphers.json", "--",
                                "ssh", "-c", "{cipher}", "localhost", "cat >/dev/null"], folder)
        variants = json.loads((folder / "ciphers.json").read_text())["variants"]
    runs: dict[str, list[float]] = defaultdict(list)
    for variant in variants:
        runs[variant["scan"]["cipher"]] += variant["seconds"]["runs"]
    own, best = ciphers.split(",")[0], min(median(times) for times in runs.values())
    return [None if name == own else name for name, times in runs.items()
            if median(times) <= (1.15 if name == own else 1.1) * best]


def tune_once(name: str, seed: int, ciphers: list[str | None]) -> tuple[bool, float | None]:
    """Whether the answer was right, and its seconds if there was one."""
    command = ["nagle", "tune", "--ssh", shlex.join(lab.SSH), "--json", "answer.json",
               "localhost" if name == "loopback" else "lab"]
    with starting:
        time.sleep(0.5)  # labs in step would all log in at once, and `tune` would rightly blame the CPU
    with lab.new_folder() as folder:
        try:
            output = lab.in_lab(f"{name},seed={seed}", command, folder)
        except lab.Failure as failure:
            print(failure, file=sys.stderr)
            return False, None
        answer = json.loads((folder / "answer.json").read_text())
    is_right = (answer["policy"] == LINKS[name].policy and answer["causes"] == [LINKS[name].cause]
                and answer.get("cipher") in ciphers and answer["seconds"] <= 60)
    if not is_right:
        print(f"Wrong on {name} with seed {seed}:\n{output.errors}{output.text}", file=sys.stderr)
    return is_right, answer["seconds"]


def main() -> None:
    runs, words = lab.arguments(20, LINKS)
    lab.require_bbr()
    heading("link", "right answer", "right, ≥ 19 in 20", "median time", "longest time")
    for name in lab.chosen(LINKS, words):
        link = LINKS[name]
        ciphers: list[str | None] = fastest_ciphers() if name == "loopback" else [None]
        width = lab.side_by_side_limit(link.labs_per_two_cores * len(os.sched_getaffinity(0)) // 2)
        results = lab.at_once(width, lambda seed: tune_once(name, seed, ciphers), range(1, runs + 1))
        right = sum(is_right for is_right, _ in results)
        times = [taken for _, taken in results if taken is not None]
        named = " or ".join(f"`{cipher}`" for cipher in ciphers if cipher)
        row(f"`{name}`", f"`{link.cause}`: `{link.policy}`" + (f", {named}" if named else ""),
            judged(f"{right} of {runs}", 20 * right >= 19 * runs),
            *([seconds(median(times)), seconds(max(times))] if times else ["", ""]))


if __name__ == "__main__":
    main()
