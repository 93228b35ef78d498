"""How often the summary of `nagle CMD` is right about where a real job's time went.

usage: [SIDE_BY_SIDE=4] [VERBOSE=1] bench/run job-diagnosis [SEED [JOBS [REGEX]]]

It runs 100 jobs, or JOBS, of 25 kinds with the real programs, on paths that are drawn as for `paths`. REGEX keeps the
kinds whose name or part it matches. The largest part of the time must be right 19 times in 20, and at most 1 in 50 may
name a wrong cause. The other summaries go to stderr, and with VERBOSE all do.

Each job is sized so that one part dominates, so this says nothing of jobs whose parts are close. A job with a slow end
runs only where the round trip is at most 120 ms and the queue is adequate, since the path would limit it elsewhere.
`link` counts as wrong below half of the link's rate, and `loss` on a path that loses nothing, above two thirds of it.
The known confusion is a download behind a short queue: the sender overflows it, and that is called `loss`.
"""
import json
import os
import random
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import lab
from job_diagnosis_cases import KINDS, Kind, Route
from paths import draw
from tables import heading, judged, row

# The limits that go with each part of the time. `idle` is never wrong, since it names no cause.
LIMITS = {
    "round_trips": {"round-trips"},
    "moving": {"link", "loss", "ssh-window", "buffer"},
    "far_end": {"sender", "receiver"},
    "program": {"program", "cpu"},
    "unconnected": set[str](),
}
DATABASE_PORTS = {"postgres": 5432, "mariadb": 3306}
ENVIRONMENT = {"RESTIC_PASSWORD": "lab", "BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK": "yes",
               "BORG_RELOCATED_REPO_ACCESS_IS_OK": "yes"}


def is_belied(limit: str, route: Route, size: int, seconds: float) -> bool:
    """A link is not full below half of its rate. Where only a queue drops packets, that is a limit only if it leaves a
    third of the link idle."""
    mean_rate = route.link.mbit * 125_000 * lab.PAYLOAD * (1 - route.number("fade") / 200)
    used = size / max(seconds, 0.001) / mean_rate
    return (limit == "link" and used < 1 / 2) or (limit == "loss" and route.number("loss") == 0 and used > 2 / 3)


def run_case(seed: str, number: int, kind: Kind) -> tuple[bool, bool]:
    """Whether the largest part was right, and whether a wrong cause was named."""
    chance = random.Random(f"{seed} {number}")
    while not kind.suits(route := Route(draw(chance))):
        pass
    job = kind.build(route)
    folder = Path(f"job-{number}").resolve()
    folder.mkdir()
    link = f"{route.link.keys},seed={chance.randrange(1, 10**6)}"
    variables = {**ENVIRONMENT, "HOME": str(folder)}
    lab.execute(["bash", "-ec", job.prepare], folder, variables)
    with lab.budget.spend(job.mbit):
        command = ["nagle", "-v", "--json", "answer", "sh", "-c", job.near]
        for database, port in DATABASE_PORTS.items():
            if f"serve {database}" in job.far:  # it can take longer to start than the lab waits for it
                wait = f'until nc -z lab {port} || ((SECONDS > 60)); do sleep 0.2; done; exec "$@"'
                command = lab.shell(wait, *command)
        output = lab.in_lab(link, command, folder, job.far, variables)
    answer = json.loads((folder / "answer").read_text())
    shutil.rmtree(folder)

    largest = max(answer["time"], key=answer["time"].get)
    limit = answer["receive_limit" if answer["bytes_received"] > answer["bytes_sent"] else "limit"]
    size, moving = max(answer["bytes_sent"], answer["bytes_received"]), answer["time"]["moving"]
    is_wrong = limit != "idle" and (limit not in LIMITS[kind.part] or is_belied(limit, route, size, moving))
    if largest != kind.part or is_wrong or os.environ.get("VERBOSE"):
        print(f"job {number}, {kind.name}: {largest} and {limit}, for {kind.part}\n  {link}: {job.near[:300]}\n"
              f"{output.errors}", file=sys.stderr, flush=True)
    return largest == kind.part, is_wrong


def main(seed: str = "1", count: str = "100", only: str = "") -> None:
    lab.require_bbr()
    kinds = [kind for kind in KINDS if re.search(only, f"{kind.name} {kind.part}")]
    if not (kinds and count.isdigit() and int(count) > 0):
        sys.exit("there is no job to run: JOBS must be a number above 0, and REGEX must match a job or a part")
    order = random.Random(seed).sample(kinds, len(kinds))
    drawn = [order[number % len(order)] for number in range(int(count))]
    failed = []

    def attempt(number: int) -> tuple[bool, bool]:
        """A job that fails counts as not right, and does not cost the others their table."""
        try:
            return run_case(seed, number, drawn[number])
        except lab.Failure as failure:
            print(f"job {number} failed: {failure}", file=sys.stderr)
            failed.append(number)
            return False, False

    results = lab.at_once(lab.side_by_side_limit(4), attempt, range(len(drawn)))

    runs = Counter(drawn)
    right = Counter(kind for kind, (is_right, _) in zip(drawn, results) if is_right)
    wrong = Counter(kind for kind, (_, is_wrong) in zip(drawn, results) if is_wrong)
    heading("job", "largest part", "runs", "right", "wrong cause")
    for kind in filter(runs.get, kinds):
        row(kind.name, f"`{kind.part}`", runs[kind], right[kind], wrong[kind])
    least, most = -(-len(drawn) * 19 // 20), len(drawn) // 50
    row(f"all, from seed {seed}", "", len(drawn), judged(str(right.total()), right.total() >= least),
        judged(str(wrong.total()), wrong.total() <= most))
    row("target", "", "", f"at least {least}", f"at most {most}")
    if failed:
        sys.exit(f"{len(failed)} of the jobs failed to run")


if __name__ == "__main__":
    main(*sys.argv[1:])
