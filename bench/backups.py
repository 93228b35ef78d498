"""Real backups and restores, under `nagle CMD` and with sshd followed.

usage: bench/run backups [ROUNDS] [go|restore|level|paths]...

  go       rclone and restic, which the library cannot enter, beside a plain run and beside bbr as the default
  restore  borg, rsync and git fetch from an sshd that `nagle attach --follow` looks after
  level    `nagle CMD` beside `nagle run -p auto`
  paths    six jobs on six other links beside bbr as the default, six labs at a time

Each job runs as an ordinary user in a lab of its own, and its copy is checked by SHA-256. Times include the login, and
are medians of three rounds unless ROUNDS is given. A plain job runs only once, so its ratio has no interval. The plain
jobs run beside the others, since they spend nearly all their time waiting for cubic or for the marked queue.

restic spreads a backup over several connections, which lose less speed to loss than one does. It therefore gains less
than the others, even with bbr from the first packet.
"""
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

import lab
import transfers
from tables import heading, judged, ratio, row, seconds, verdict

GROUPS = ("go", "restore", "level", "paths")
# A link, and the mebibytes to send over it.
PATHS = {"rate=50Mbit,rtt=30ms,loss=0.2%,queue=200": 40, "rate=50Mbit,rtt=40ms,loss=0.5%,queue=20": 16,
         "rate=100Mbit,rtt=30ms,police=20Mbit,loss=0.3%": 12, "cable": 12, "lte": 12, "satellite": 12}
PATH_JOBS = ("ssh", "rsync", "borg", "restic", "rclone-webdav", "rsync-pull")
BBR = "bbr as the default"
RUN = "`nagle run -p auto`"


@dataclass(frozen=True)
class Case:
    job: str
    link: str
    mebibytes: int
    ours: str  # "nagle" or "followed"
    targets: tuple[tuple[str, float], ...] = ()  # a baseline, and the least speed-up over it

    def time(self, variant: str, seed: int) -> float:
        link = f"{self.link},seed={seed}" + (",congestion=bbr" if variant == BBR else "")
        launcher = {"nagle": ["nagle"], RUN: ["nagle", "run", "-p", "auto", "--"]}.get(variant, [])
        return transfers.timed(self.job, link, self.mebibytes, launcher, variant == "followed")

    def title(self) -> str:
        work = f"{self.job}, {self.mebibytes} MiB, `{self.link}`"
        return f"`nagle` {work}" if self.ours == "nagle" else f"{work}, sshd followed"


CASES = {
    "go": [Case(job, "lossy", size, "nagle", (("plain", 8), (BBR, 0.833)))
           for job, size in (("rclone-webdav", 32), ("rclone-sftp", 32), ("restic", 64))],
    "restore": [Case(job, link, size, "followed", (("plain", 5),))
                for link, size in (("lossy", 20), ("wifi-qos", 8))
                for job in ("borg-extract", "rsync-pull", "git-clone")],
    "level": [Case(job, "lossy", 20, "nagle", ((RUN, 0.9),)) for job in ("ssh", "rsync", "borg")],
}


def speed_ups(cases: list[Case], rounds: int) -> None:
    with ThreadPoolExecutor(len(cases)) as pool:
        plain = {case: pool.submit(case.time, "plain", 1) for case in cases if "plain" in dict(case.targets)}
        time.sleep(5 if plain else 0)  # their starts would take the cores from the first of the others
        runs = [(case, variant) for case in cases for variant in (case.ours, *dict(case.targets)) if variant != "plain"]
        times = lab.in_rounds(rounds, runs, lambda run, number: run[0].time(run[1], number))
    heading("case", "time", "against", "its time", "speed-up", "target", "result")
    for case in cases:
        ours = times[case, case.ours]
        for index, (baseline, least) in enumerate(case.targets):
            theirs = [plain[case].result()] if baseline == "plain" else times[case, baseline]
            gain = ratio(theirs, [median(ours)] if baseline == "plain" else ours)
            row("the same" if index else case.title(), seconds(median(ours)), baseline, seconds(median(theirs)),
                gain.text("×"), f"≥ {least}×", verdict(gain.value >= least))


def paths(rounds: int) -> None:
    cases = [Case(job, link, size, "followed" if job.endswith("-pull") else "nagle")
             for link, size in PATHS.items() for job in PATH_JOBS]
    seeds = range(3, 3 + rounds)
    runs = [(case, variant, seed) for seed in seeds for case in cases for variant in (case.ours, BBR)]
    times = dict(zip(runs, lab.at_once(6, lambda run: run[0].time(run[1], run[2]), runs)))
    heading("time beside bbr, ≤ 1.15", *PATH_JOBS)
    for link, size in PATHS.items():
        ratios = [ratio((times[case, case.ours, seed] for seed in seeds), (times[case, BBR, seed] for seed in seeds))
                  for case in cases if case.link == link]
        row(f"`{link}`, {size} MiB", *(judged(each.text(), each.value <= 1.15) for each in ratios))


def main() -> None:
    rounds, words = lab.arguments(3, GROUPS)
    groups = lab.chosen(GROUPS, words)
    lab.require_bbr()
    lab.drop_root()
    if cases := [case for group in groups for case in CASES.get(group, [])]:
        speed_ups(cases, rounds)
    if "paths" in groups:
        paths(rounds)


if __name__ == "__main__":
    main()
