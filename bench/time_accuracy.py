"""Runs and scores `diagnosis.sh` for jobs. Prints rows of a Markdown table, and ends with 1 if a target was missed."""
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from paths import draw
from scene import PAYLOAD, budget
from time_jobs import KINDS, Kind, Route

# The limits that go with each part of the time. `idle` is never wrong, since it names no cause.
LIMITS = {
    "round_trips": {"round-trips"},
    "moving": {"link", "loss", "ssh-window", "buffer"},
    "far_end": {"sender", "receiver"},
    "program": {"program", "cpu"},
    "unconnected": set[str](),
}
ENVIRONMENT = {"RESTIC_PASSWORD": "lab", "BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK": "yes",
               "BORG_RELOCATED_REPO_ACCESS_IS_OK": "yes"}


def is_belied(limit: str, route: Route, answer: dict) -> bool:
    """A link is not full below half of its rate. Where only a queue drops packets, that is a limit only if it leaves a
    third of the link idle."""
    mean_rate = route.link.mbit * 125_000 * PAYLOAD * (1 - route.number("fade") / 200)
    used = max(answer["bytes_sent"], answer["bytes_received"]) / max(answer["time"]["moving"], 0.001) / mean_rate
    return (limit == "link" and used < 1 / 2) or (limit == "loss" and route.number("loss") == 0 and used > 2 / 3)


def run_case(seed: str, number: int, kind: Kind) -> tuple[bool, bool]:
    """Whether the largest part was right, and whether a wrong cause was named."""
    chance = random.Random(f"{seed} {number}")
    while not kind.suits(route := Route(draw(chance))):
        pass
    job = kind.build(route)
    folder = Path(f"job-{number}").resolve()
    folder.mkdir()
    command = ["nagle", "lab", "--link", f"{route.link.keys},seed={chance.randrange(1, 10**6)}",
               *(["--far", job.far] if job.far else []), "--", "nagle", "-v", "--json", "answer", "sh", "-c", job.near]
    environment = {**os.environ, **ENVIRONMENT, "HOME": str(folder), "PWD": str(folder)}
    subprocess.run(["bash", "-ec", job.prepare], cwd=folder, env=environment, capture_output=True, check=True)
    with budget.spend(job.mbit):
        lab = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True,
                             text=True, check=False)
    if lab.returncode != 0:
        sys.exit(f"job {number} failed: {shlex.join(command)}\n{lab.stderr}")
    answer = json.loads((folder / "answer").read_text())
    shutil.rmtree(folder)

    largest = max(answer["time"], key=answer["time"].get)
    limit = answer["receive_limit" if answer["bytes_received"] > answer["bytes_sent"] else "limit"]
    is_wrong = limit != "idle" and (limit not in LIMITS[kind.part] or is_belied(limit, route, answer))
    if largest != kind.part or is_wrong or os.environ.get("VERBOSE"):
        print(f"job {number}, {kind.name}: {largest} and {limit}, for {kind.part}\n  {shlex.join(command)[:400]}\n"
              f"{lab.stderr}", file=sys.stderr, flush=True)
    return largest == kind.part, is_wrong


def main(seed: str, count: str, side_by_side: str, only: str) -> int:
    kinds = [kind for kind in KINDS if re.search(only, f"{kind.name} {kind.part}")]
    if not (kinds and count.isdigit() and int(count) > 0):
        sys.exit("there is no job to run: CASES must be a number above 0, and ONLY must match a job or a part")
    order = random.Random(seed).sample(kinds, len(kinds))
    drawn = [order[number % len(order)] for number in range(int(count))]
    with ThreadPoolExecutor(int(side_by_side)) as pool:
        results = list(pool.map(lambda number: run_case(seed, number, drawn[number]), range(len(drawn))))

    runs = Counter(drawn)
    right = Counter(kind for kind, (is_right, _) in zip(drawn, results) if is_right)
    wrong = Counter(kind for kind, (_, is_wrong) in zip(drawn, results) if is_wrong)
    for kind in filter(runs.get, kinds):
        print(f"| {kind.name} | `{kind.part}` | {runs[kind]} | {right[kind]} | {wrong[kind]} |")
    least, most = -(-len(drawn) * 19 // 20), len(drawn) // 50
    print(f"| all, from seed {seed} | | {len(drawn)} | {right.total()} | {wrong.total()} |")
    print(f"| target | | | at least {least} | at most {most} |")
    return 0 if right.total() >= least and wrong.total() <= most else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
