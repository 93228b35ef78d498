"""`auto` beside cubic and bbr on many paths, and what each leaves a cubic neighbour.

usage: bench/run paths drawn|speed|crowds SEED PATHS
       bench/run paths known|neighbours SEED RUNS [NAME OR PART OF ONE]...
       bench/run paths     is `speed 1235 12`, `known 101 3`, `neighbours 101 6` and `crowds 1235 12`

  drawn       paths drawn from the seed. Each of five jobs runs once for 15 s under cubic, bbr and `auto`
  speed       the same, and the six paths that the Pantheon (Yan and others, 2018) calibrated to real ones
  known       the median of RUNS long uploads, on links on which `auto` was tuned
  neighbours  on those links, a long upload for 20 s beside a plain cubic one that starts 1 or 5 s earlier, or 3 s
              later. "Keeps" holds the neighbour's rate against that beside cubic: the median, and the worst run
  crowds      the same, six times on each drawn path of up to 40 Mbit/s. Every fourth has a policer for its queue

  DRIVER=supervisor  runs `auto` from outside, in place of in the library
  RESULTS=FILE       runs that it holds already are not made again, and new ones are added to it

A drawn path has 0.5 to 300 Mbit/s, 5 to 600 ms, and a queue of a tenth of its round trip to ten times that. Half lose
under 0.5%, and the rest up to 4%. A third are radios, and a sixth have CoDel. A seed is a fair test only if `auto` was
not tuned on its paths. The far end counts the bytes of these jobs:

  long, four          one endless upload, and four at once
  files, connections  files of 0.1 to 1 s of the link, each awaiting its receipt; on one connection, or a new one each
  bursts              such files with 1.5 s between them, which does not count as time

`auto` runs with `sndbuf=keep`, since the other two cannot outgrow the send buffer. The first four figures for drawn
paths are geometric means. A pair of path and job is one run, so a mean moves by some percent from seed to seed.

`auto` gives up speed wherever a path alone looks like a shared one: it cuts its rate at a short queue, tests a path's
own loss at a lower rate, and leaves a path of a few packets to cubic. A job of a few bursts also pays for the first,
which cubic begins. A neighbour fares worst where a path has loss of its own as well as a short queue or a policer,
since the loss that it suffers then passes for the path's.
"""
import json
import math
import os
import random
import statistics
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import lab
import tables
from tables import heading, row

JOBS = ("long", "files", "connections", "bursts", "four")
VARIANTS = ("cubic", "bbr", "auto")
# The other two cannot outgrow the kernel's send buffer, so `auto` may not either.
DRIVERS = {"library": "nagle run -p auto,sndbuf=keep --", "supervisor": "nagle -q -p sndbuf=keep env -u LD_PRELOAD"}
DRIVER = os.environ.get("DRIVER", "library")
LAUNCHERS = {"cubic": "", "bbr": "nagle run -p off -p congestion=bbr --", "auto": DRIVERS[DRIVER]}


@dataclass(frozen=True)
class Link:
    keys: str
    mbit: float
    file_bytes: int
    buffer_mbit: float = math.inf  # the most that one send buffer can carry
    cubic_mbit: float = math.inf  # well above what one cubic connection can get


def link(mbit: float, ms: float, loss: float, queue: int, more: str = "", file_seconds: float = 0.4) -> Link:
    keys = f"rate={mbit:.3g}Mbit,rtt={ms:.0f}ms,loss={loss:.2f}%,queue={queue}{more}"
    return Link(keys, mbit, max(round(mbit * 125_000 * file_seconds), 100_000), 30_000 / ms,
                40 / ms / math.sqrt(loss / 100) if loss >= 0.1 else math.inf)


# Calibrated to real paths by Yan and others, "Pantheon: the training ground for Internet congestion-control research".
PANTHEON = (link(0.57, 56, 4.77, 14), link(2.64, 176, 0, 130), link(3.04, 260, 0, 426), link(100, 54, 0, 173),
            link(78, 102, 0.06, 94), link(115, 90, 0, 450))

KNOWN = {
    "slight loss": link(50, 30, 0.2, 200),
    "loss and a short queue": link(50, 60, 0.5, 40),
    "1% loss": link(100, 40, 1, 1000),
    "`cable`": Link("cable", 20, 1_000_000),
    "`lte`": Link("lte", 20, 1_000_000),
    "`satellite`": Link("satellite", 20, 1_000_000),
    "a deep queue": link(50, 40, 0, 500),
    "a short queue": link(40, 30, 0, 15),
    "CoDel": link(40, 20, 0, 1000, ",codel=5ms"),
    "a policer": Link("rate=200Mbit,rtt=40ms,police=30Mbit,police_burst=128K", 30, 1_500_000),
    "a long path with slight loss": link(78, 102, 0.06, 94),
    "slow, with a short queue": link(5, 40, 0, 5),
    "slow, with CoDel": link(5, 40, 0, 1000, ",codel=5ms"),
    "a slow policer": Link("rate=100Mbit,rtt=20ms,police=10Mbit", 10, 500_000),
    "a policer and slight loss": Link("rate=100Mbit,rtt=30ms,police=20Mbit,loss=0.3%", 20, 1_000_000),
}
# These are only run alone.
HARD = {
    "loss in bursts": link(50, 40, 1, 500, ",loss_burst=4"),
    "reordering": link(50, 40, 0, 500, ",jitter=2ms"),
}


def draw(chance: random.Random) -> Link:
    def between(least: float, most: float) -> float:
        return least * math.pow(most / least, chance.random())

    mbit, ms, kind = between(0.5, 300), between(5, 600), chance.random()
    loss = 0 if kind < 0.2 else between(0.02, 0.5) if kind < 0.5 else between(0.5, 4)
    queue = max(round(mbit * ms / 12 * between(0.1, 10)), 5)
    radio = f",pause={between(1, 8):.1f}ms,fade={chance.uniform(10, 50):.0f}%"
    more = chance.choice(["", "", "", radio, radio, ",codel=5ms"])
    return link(mbit, ms, loss, queue, more, between(0.1, 1))


@dataclass(frozen=True)
class Run:
    link: Link
    seed: int
    job: str
    variant: str
    lead: int = 0  # the seconds by which a neighbour starts earlier, or later if negative; 0 if there is none

    def name(self) -> str:
        variant = f"auto/{DRIVER}" if self.variant == "auto" else self.variant
        return f"{self.link.keys},seed={self.seed} {self.job} {self.link.file_bytes} {self.lead} {variant}"

    def most_mbit(self) -> float:
        each = min(self.link.buffer_mbit, self.link.cubic_mbit if self.variant == "cubic" else math.inf)
        connections = 4 if self.job == "four" else 2 if self.lead else 1
        return min(self.link.mbit, connections * each) / (2 if self.job == "bursts" else 1)

    def script(self) -> str:
        """It prints the Mbit/s of whichever starts last, and those of the neighbour in the same time."""
        def upload(seconds: int) -> str:
            return f"{LAUNCHERS[self.variant]} uploads {self.job} {seconds} {self.link.file_bytes}"

        if self.lead > 0:
            return f"uploads neighbour 60 >earlier & sleep {self.lead}; {upload(20)}"
        if self.lead < 0:
            return f"{upload(60)} >earlier & sleep {-self.lead}; uploads neighbour 20"
        return upload(15)


@dataclass(frozen=True)
class Result:
    own: float
    neighbour: float
    was_late: bool


def measure(run: Run) -> Result:
    with lab.new_folder() as folder, lab.budget.spend(run.most_mbit()):
        output = lab.in_lab(f"{run.link.keys},seed={run.seed}", ["sh", "-c", run.script()], folder, "uploads serve")
    own, neighbour = map(float, output.text.split())
    return Result(own, neighbour, output.was_late)


def measure_all(runs: Iterable[Run]) -> dict[Run, Result]:
    store = Path(os.environ.get("RESULTS") or "results")
    store.touch()
    stored = {name: Result(*fields) for name, *fields in map(json.loads, store.read_text().splitlines())}
    lock = threading.Lock()

    def result_of(run: Run) -> tuple[Run, Result]:
        if run.name() in stored:
            return run, stored[run.name()]
        result = measure(run)
        with lock, store.open("a") as file:
            print(json.dumps([run.name(), result.own, result.neighbour, result.was_late]), file=file)
        return run, result

    results = dict(lab.at_once(40, result_of, sorted(runs, key=Run.most_mbit, reverse=True)))
    print(f"\nThe emulator was late in {sum(each.was_late for each in results.values())} of {len(results)} runs.")
    return results


def judged(figure: float, least: float) -> str:
    return tables.judged(f"{figure:.2f}", figure >= least)


def speed(seed: int, count: int, more: Iterable[Link]) -> None:
    chance = random.Random(seed)
    pairs = [(each, job) for each in (*(draw(chance) for _ in range(count)), *more) for job in JOBS]
    results = measure_all(Run(each, seed, job, variant) for each, job in pairs for variant in VARIANTS)
    rates = {(each, job): {variant: results[Run(each, seed, job, variant)].own for variant in VARIANTS}
             for each, job in pairs}

    def beside_best(pair: tuple[Link, str], variant: str = "auto") -> float:
        return rates[pair][variant] / max(rates[pair]["cubic"], rates[pair]["bbr"])

    heading("beside the better of the two", "cubic", "bbr", "`auto`, ≥ 0.97", "no pair above 1", "worst pair, ≥ 0.85",
            "pairs below 0.85", "worst beside cubic, ≥ 0.97", "pairs below 0.97 of cubic")
    for job in (*JOBS, "all"):
        chosen = [pair for pair in pairs if job in (pair[1], "all")]
        cubic, bbr, auto = (statistics.geometric_mean(beside_best(pair, each) for pair in chosen) for each in VARIANTS)
        ratios = [beside_best(pair) for pair in chosen]
        gains = [rates[pair]["auto"] / rates[pair]["cubic"] for pair in chosen]
        row(f"`{job}`", f"{cubic:.2f}", f"{bbr:.2f}", judged(auto, 0.97),
            f"{statistics.geometric_mean(min(ratio, 1) for ratio in ratios):.2f}", judged(min(ratios), 0.85),
            f"{sum(ratio < 0.85 for ratio in ratios)} of {len(chosen)}", judged(min(gains), 0.97),
            sum(gain < 0.97 for gain in gains))
    heading("the worst pairs: Mbit/s", "job", "cubic", "bbr", "`auto`")
    for pair in sorted(pairs, key=beside_best)[:5]:
        row(f"`{pair[0].keys}`", f"`{pair[1]}`", *rates[pair].values())


def shares_kept(seed: int, count: int, paths: list[Link]) -> dict[Link, dict[str, list[float]]]:
    """A neighbour's rate in each run, as a part of what it has beside cubic. Two cubic flows share a link by chance, so
    that is the median of the runs that started alike."""
    scenes = [(each, (1, 5, -3)[each % 3]) for each in range(seed, seed + count)]
    results = measure_all(Run(path, each, "long", variant, lead) for path in paths for each, lead in scenes
                          for variant in VARIANTS)

    def share(path: Link, variant: str, each: int, lead: int) -> float:
        usual = statistics.median(results[Run(path, other, "long", "cubic", lead)].neighbour
                                  for other, its_lead in scenes if its_lead == lead)
        return results[Run(path, each, "long", variant, lead)].neighbour / usual

    return {path: {variant: [share(path, variant, *scene) for scene in scenes] for variant in VARIANTS}
            for path in paths}


def crowds(seed: int, count: int) -> None:
    """The faster paths are left out, since their runs could not be made side by side."""
    chance = random.Random(seed)
    paths: list[Link] = []
    while len(paths) < count:
        path = draw(chance)
        if len(paths) % 4 == 3:
            rest = ",".join(key for key in path.keys.split(",") if key.startswith(("rtt=", "loss=")))
            path = replace(path, keys=f"rate=200Mbit,police={path.mbit:.3g}Mbit,{rest}")
        if path.mbit <= 40:
            paths.append(path)
    kept = shares_kept(seed, 6, paths)
    heading("a cubic neighbour keeps", "beside bbr", "beside `auto`, ≥ 0.75", "at worst, ≥ 0.5", "runs below half")
    kinds = {"a queue": [path for path in paths if not any(word in path.keys for word in ("police", "codel", "pause"))],
             "CoDel": [path for path in paths if "codel" in path.keys],
             "a radio": [path for path in paths if "pause" in path.keys],
             "a policer": [path for path in paths if "police" in path.keys], "all": paths}
    for kind, chosen in kinds.items():
        bbr, auto = ([share for path in chosen for share in kept[path][variant]] for variant in ("bbr", "auto"))
        if chosen:
            row(f"{kind} ({len(chosen)})", f"{statistics.median(bbr):.2f}", judged(statistics.median(auto), 0.75),
                judged(min(auto), 0.5), f"{sum(share < 0.5 for share in auto)} of {len(auto)}")
    heading("the worst paths", "beside bbr", "beside `auto`", "at worst")
    for path in sorted(paths, key=lambda path: statistics.median(kept[path]["auto"]))[:3]:
        row(f"`{path.keys}`", *(f"{statistics.median(kept[path][variant]):.2f}" for variant in ("bbr", "auto")),
            f"{min(kept[path]['auto']):.2f}")


def among(paths: dict[str, Link], names: list[str]) -> dict[str, Link]:
    """A whole name chooses one link, and a part of one all that have it."""
    titles = {title.strip("`"): title for title in paths}
    chosen = set() if names else set(paths)
    for name in names:
        found = [titles[name]] if name in titles else [title for title in paths if name in title]
        if not found:
            sys.exit(f"'{name}' is in none of: {'; '.join(titles)}")
        chosen.update(found)
    return {title: path for title, path in paths.items() if title in chosen}


def known(seed: int, count: int, paths: dict[str, Link]) -> None:
    seeds = range(seed, seed + count)
    results = measure_all(Run(path, each, "long", variant) for path in paths.values() for each in seeds
                          for variant in VARIANTS)
    heading("one upload alone: Mbit/s", "link", "cubic", "bbr", "`auto`", "beside the better, ≥ 0.85")
    for name, path in paths.items():
        cubic, bbr, auto = (statistics.median(results[Run(path, each, "long", variant)].own for each in seeds)
                            for variant in VARIANTS)
        row(name, f"`{path.keys}`", cubic, bbr, auto, judged(auto / max(cubic, bbr), 0.85))


def neighbours(seed: int, count: int, paths: dict[str, Link]) -> None:
    kept = shares_kept(seed, count, list(paths.values()))
    heading("a cubic neighbour keeps", "beside bbr", "beside `auto`, ≥ 0.75", "at worst, ≥ 0.5")
    for name, path in paths.items():
        bbr, auto = kept[path]["bbr"], kept[path]["auto"]
        row(name, f"{statistics.median(bbr):.2f}", judged(statistics.median(auto), 0.75), judged(min(auto), 0.5))


def main(words: list[str]) -> None:
    parts: dict[str, Callable[[int, int], None]] = {
        "speed": lambda seed, count: speed(seed, count, PANTHEON),
        "drawn": lambda seed, count: speed(seed, count, ()),
        "crowds": crowds,
        "known": lambda seed, count: known(seed, count, among(KNOWN | HARD, words[3:])),
        "neighbours": lambda seed, count: neighbours(seed, count, among(KNOWN, words[3:])),
    }
    if not words:
        calls = [("speed", 1235, 12), ("known", 101, 3), ("neighbours", 101, 6), ("crowds", 1235, 12)]
    elif (words[0] in parts and len(words) >= 3 and words[1].isdecimal() and words[2].isdecimal()
          and (int(words[2]) > 0 or words[0] == "speed") and (len(words) == 3 or words[0] in ("known", "neighbours"))):
        calls = [(words[0], int(words[1]), int(words[2]))]
    else:
        sys.exit("these are not the arguments of `paths`; see bench/run paths --help")
    lab.require_bbr()
    os.environ["PATH"] += f":{lab.compile_program(lab.TEST_PROGRAMS / 'uploads.cpp').parent}"
    for part, seed, count in calls:
        parts[part](seed, count)


if __name__ == "__main__":
    main(sys.argv[1:])
