"""`auto` beside no library for each link and kind of work, and uploads with no policy beside `auto`.

usage: bench/run matrix [ROUNDS] [lan|dsl|wifi|wifi-qos|lossy|longfat|loopback]... [WORK]...

  borg, rsync, ssh  a backup, a copy of 4 KiB files and an upload, each with its login
  request           requests of two small writes and their replies, through `ssh -L`
  echo              one-byte round trips through an ssh that is also uploading
  small-writes      a stream of 64-byte writes with TCP_NODELAY
  write-write-read  rounds of two small writes and a reply, with Nagle on
  fixed-buffers     an upload by a client that sets 64 KiB socket buffers

  OTHER_BUILD=DIR            also compares `auto` with that build's
  POLICIES='bulk lossy ...'  also compares `auto` with the fastest of these
  SIDE_BY_SIDE=N             cells at a time, in place of each link's own number

Only the near end has a policy, and in a tunnel only ssh. Each kind is about half a second of work for the link at its
best, so the time that `auto` takes to notice something weighs heavily. Three rounds, the default, show gains but not a
difference of a few percent. Each run has a new lab, so that one which is cut short leaves nothing in the queues. The
data of every run that ends is checked. Each cell's times go to stderr.
"""
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import lab
import transfers
from tables import heading, judged, ratio, row, seconds
from transfers import MIB


@dataclass(frozen=True)
class Link:
    kibibytes: int
    exchanges: int
    cells_at_once: int  # a cell on a slow link mostly waits, but with more than these, logins wait for a core


@dataclass(frozen=True)
class Run:
    seconds: float
    was_cut: bool
    was_late: bool


Cell = dict[str, list[Run]]  # each variant's rounds

LINKS = {"lan": Link(24576, 400, 1), "dsl": Link(1024, 20, 2), "wifi": Link(1536, 50, 2), "wifi-qos": Link(1024, 50, 2),
         "lossy": Link(4096, 12, 3), "longfat": Link(12288, 6, 2), "loopback": Link(65536, 6000, 1)}
COPIES = {"borg": 16 * MIB, "rsync": 4 * MIB, "ssh": 64 * MIB}  # the most that each sends
WORK = (*COPIES, "request", "echo", "small-writes", "write-write-read", "fixed-buffers")
OTHER_BUILD = os.environ.get("OTHER_BUILD")
POLICIES = os.environ.get("POLICIES", "").split()


def launcher_of(variant: str) -> list[str]:
    run = ["run", "--config", os.environ["NAGLE_CONFIG"]]
    special: dict[str, list[str]] = {
        "plain": [], "bare": ["nagle", *run, "--"], "other": [f"{OTHER_BUILD}/bin/nagle", *run, "-p", "auto", "--"]}
    return special.get(variant, ["nagle", *run, "-p", variant, "--"])


def exchange(name: str, work: str, launcher: list[str]) -> list[str]:
    """The input, the tunnel and the command for matrix_run.py."""
    size, count = LINKS[name].kibibytes * 1024, LINKS[name].exchanges
    tunnel = [*launcher, *lab.SSH, "-o", "LogLevel=QUIET", "-L", "7001:127.0.0.1:7000", "lab"]
    through = ["workload", "send", "127.0.0.1", "7001", "nodelay"]
    direct = [os.devnull, "", *launcher, "workload", "send", "lab", "7000"]
    # With fewer than five echoes, the time depends mostly on where in a round trip the first one falls.
    echoes = max(5, count // 20)
    blocks = size // 65536 * (8 if name == "loopback" else 1)  # no cipher slows them there
    return {
        "request": [os.devnull, shlex.join([*tunnel, "echo; sleep 600"]), *through, f"rounds={count}", "writes=2"],
        "echo": ["/dev/zero", shlex.join([*tunnel, "echo; cat >/dev/null"]), *through, f"rounds={echoes}", "size=1"],
        "small-writes": [*direct, f"writes={min(size, 16 * MIB) // 64}", "nodelay"],
        "write-write-read": [*direct, f"rounds={count}", "writes=2"],
        "fixed-buffers": [*direct, f"writes={blocks}", "size=64K", "buffers=64K"],
    }[work]


def run_once(name: str, work: str, variant: str, seed: int) -> Run:
    limit = 20 if variant != "plain" else 8 if work in COPIES else 3 if work == "write-write-read" else 5
    with lab.new_folder() as folder:
        transfer = None
        if work in COPIES:
            size = min(LINKS[name].kibibytes * 1024, COPIES[work])
            transfer = transfers.prepare(work, folder, size, 4096 if work == "rsync" else 0)
            far, words = transfer.far, ["source/data", "", *launcher_of(variant), *transfer.command]
        else:
            far, words = "workload serve 0.0.0.0 7000 >/dev/null", exchange(name, work, launcher_of(variant))
        command = [*transfers.environment(folder), sys.executable, str(lab.BENCH / "matrix_run.py"), str(limit), *words]
        # What a cut run leaves behind would hold a login's stderr open, and so keep its lab from ending.
        quiet = lab.shell('"$@" 2>errors || { cat errors >&2; exit 1; }', *command)
        output = lab.in_lab(f"{name},seed={seed}", quiet, folder, far)
        was_cut = output.text.strip() == "cut"
        if transfer and not was_cut:
            transfers.check(transfer, folder)
    return Run(limit if was_cut else float(output.text), was_cut, output.was_late)


def median_time(runs: list[Run]) -> float:
    return median(run.seconds for run in runs)


def any_cut(runs: list[Run]) -> bool:
    return any(run.was_cut for run in runs)


def measure(name: str, work: str, rounds: int) -> Cell:
    variants = ["plain", "auto", *["other"] * bool(OTHER_BUILD), *POLICIES, *["bare"] * (work in COPIES)]
    cell = lab.in_rounds(rounds, list(dict.fromkeys(variants)), lambda each, seed: run_once(name, work, each, seed))
    times = (f"{variant} {'> ' * any_cut(runs)}{seconds(median_time(runs))}" for variant, runs in cell.items())
    print(f"{name} {work}: {', '.join(times)}", file=sys.stderr)
    return cell


def speed(cell: Cell, variant: str, baseline: str, least: float) -> str:
    """A run that was cut short gives only a bound, and the variant itself must finish."""
    runs, others = cell[variant], cell[baseline]
    gain = ratio((run.seconds for run in others), (run.seconds for run in runs))
    is_mixed = len({other.seconds / run.seconds >= least for run, other in zip(runs, others)}) > 1
    late = [run.was_late for each in cell.values() for run in each]
    bound = "< " if any_cut(runs) else "> " if any_cut(others) else ""
    marks = " ?" * is_mixed + " †" * (2 * sum(late) > len(late))
    return judged(bound + gain.text() + marks, gain.value >= least and not any_cut(runs))


def main() -> None:
    rounds, words = lab.arguments(3, [*LINKS, *WORK])
    links, kinds = lab.chosen(LINKS, words), lab.chosen(WORK, words)
    lab.require_bbr()
    cells: dict[str, dict[str, Cell]] = {}
    for name in links:
        width = lab.side_by_side_limit(LINKS[name].cells_at_once)
        cells[name] = dict(zip(kinds, lab.at_once(width, lambda work: measure(name, work, rounds), kinds)))

    def table(title: str, variant: str, baseline: Callable[[Cell], str], least: float) -> None:
        if shown := [work for work in kinds if variant in cells[links[0]][work]]:
            heading(f"{title}, ≥ {least}", *(f"`{name}`" for name in links))
            for work in shown:
                line = (cells[name][work] for name in links)
                row(f"`{work}`", *(speed(cell, variant, baseline(cell), least) for cell in line))

    table("`auto`'s speed beside no library", "auto", lambda _: "plain", 0.97)
    table("speed with no policy beside `auto`", "bare", lambda _: "auto", 0.91)
    if OTHER_BUILD:
        table("`auto`'s speed beside the other build's", "auto", lambda _: "other", 0.87)
    if POLICIES:
        table("`auto`'s speed beside the fastest policy", "auto",
              lambda cell: min(POLICIES, key=lambda policy: median_time(cell[policy])), 0.91)
    print("\n`>` The slower run was cut short. `?` Some rounds met the target and some did not. "
          "`†` The emulator was late in more than half the runs.")


if __name__ == "__main__":
    main()
