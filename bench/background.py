"""What `background` gets, and what it leaves to others.

usage: bench/run background [GROUP]... [LINK]...

  alone      20 s, with the start
  neighbour  a plain cubic transfer starts later or earlier, and is measured from 3 s after the second of the two began
  change     the link's rate changes fourfold and back, and its round trip by 40 ms and back
  several    the worse of eight connections and two commands
  lossy      beside `auto`, at 1% loss
  jitter     beside `auto`, with an eighth of the round trip as jitter
  radio      30 s on models of radios, compared with a plain transfer over the same seconds
  shallow    a neighbour behind a queue of 5 ms
  long       ten minutes, to see whether the queue creeps up
  cost       idle and brief connections on loopback: medians of five runs

A LINK keeps only those that begin so, such as `rate=16Mbit`, `rate=2Mbit,rtt=5ms` or `lte`.

A cell is one run's "upload, download", each the worse of the library and the supervisor. On a wired link the queue
holds 250 ms or two round trips, and at least 100 packets. Ping is the median added to the idle link's. Percentages are
of a plain transfer's rate; at 200 Mbit/s and 150 ms the kernel's buffers hold that below the link's. On `lte` a plain
upload is held back by loss, which `background` cures, so it can pass 100%.

Misses at 2 Mbit/s come from the size of a packet and of the first window. At 200 Mbit/s and 150 ms, a later download
that starts on a busy link is slow to grow, and until then builds no queue to give way to.
"""
import functools
import itertools
import math
import os
import shlex
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

import lab
import tables
from lab import PAYLOAD
from scene import WARM_UP, launcher, play, side_by_side, transfer


@dataclass(frozen=True)
class Link:
    """Its queue holds 250 ms or two round trips, whichever is more."""
    mbit: int
    rtt: int

    def __str__(self):
        packets = max(self.mbit * max(250, 2 * self.rtt) // 12, 100)
        return f"rate={self.mbit}Mbit,rtt={self.rtt}ms,queue={packets}"

    @property
    def title(self):
        return f"{self.mbit} Mbit/s, {self.rtt} ms"


@dataclass(frozen=True)
class Radio:
    keys: str
    down: int  # the most that it carries, in Mbit/s
    up: int

    def mbit(self, direction):
        return self.up if direction == "up" else self.down

    def __str__(self):
        return self.keys

    @property
    def title(self):
        return f"`{self.keys}`"


@functools.cache
def plain(link):
    return play(str(link), link.mbit, transfer("up", "own", 0, 20))


def full(link):
    """What an ordinary transfer gets once it is under way. At 200 Mbit/s and 150 ms its buffer is the limit."""
    return plain(link).rate("own", 10, 20)


@dataclass(frozen=True)
class Target:
    title: str
    least: float = -math.inf
    most: float = math.inf

    def is_met(self, value):
        return self.least <= value <= self.most

    def worst(self, values):
        return max(values) if self.most < math.inf else min(values)


TARGETS = {
    "rate": Target("alone: % of the plain rate, ≥ 90", least=90),
    "ping": Target("ms added to ping, ≤ 15", most=15),
    "later": Target("a later neighbour: % of the link, ≥ 85", least=85),
    "earlier": Target("an earlier neighbour: % of the link, ≥ 85", least=85),
    "back": Target("s to 90% after it, ≤ 10", most=10),
    "new rate": Target("s to 90% of a new rate, ≤ 10", most=10),
    "new rtt": Target("s to 90% at a new round trip, ≤ 10", most=10),
    "on radio": Target("alone: % of the plain rate, ≥ 85", least=85),
    "radio ping": Target("ms added to ping"),
    "plain ping": Target("the same by a plain transfer"),
    "later on radio": Target("a later neighbour: % of its rate alone, ≥ 85", least=85),
    "earlier on radio": Target("an earlier one, ≥ 85", least=85),
    "total": Target("% of the link"),
    "silence": Target("longest silence, s", most=10),
    "of auto": Target("% of `auto`'s rate, ≥ 70", least=70),
    "creep": Target("ms added in the last minute, ≤ 15", most=15),
    "neighbour": Target("a neighbour: % of the link"),
    "beside plain": Target("the same beside a plain transfer"),
}


def own(direction, driver, start, end, name="own", connections=1):
    return transfer(direction, name, start, end, launcher(driver, "background"), connections)


def alone(link, direction, driver):
    """The whole transfer, its start included."""
    scene = play(str(link), link.mbit, own(direction, driver, 0, 20))
    return {"rate": 100 * scene.rate("own", 0, 20) / plain(link).rate("own", 0, 20), "ping": scene.ping(0, 20) - link.rtt}


def later(link, direction, driver):
    scene = play(str(link), link.mbit, own(direction, driver, 0, 30), transfer(direction, "neighbour", 6, 18))
    return {"later": 100 * scene.rate("neighbour", 9, 18) / full(link),
            "back": scene.time_to_reach("own", 0.9 * full(link), 18, 30)}


def earlier(link, direction, driver):
    scene = play(str(link), link.mbit, own(direction, driver, 4, 28), transfer(direction, "neighbour", 0, 16))
    return {"earlier": 100 * scene.rate("neighbour", 7, 16) / full(link),
            "back": scene.time_to_reach("own", 0.9 * full(link), 16, 28)}


def new_rate(link, direction, driver):
    """The rate changes fourfold, and comes back."""
    other = link.mbit // 4 if link.mbit >= 8 else link.mbit * 4
    changes = f"{link},at={WARM_UP + 6}s,rate={other}Mbit,at={WARM_UP + 18}s,rate={link.mbit}Mbit"
    scene = play(changes, max(link.mbit, other), own(direction, driver, 0, 30))
    return {"new rate": max(scene.time_to_reach("own", 0.9 * other * PAYLOAD, 6, 18),
                            scene.time_to_reach("own", 0.9 * full(link), 18, 30)),
            "ping": max(scene.ping(10, 18), scene.ping(22, 30)) - link.rtt}


def new_rtt(link, direction, driver):
    """The round trip grows by 40 ms, and comes back. The first second after a change is the old route's."""
    shorter = min(link.rtt, 110)
    changes = f"{link},rtt={shorter}ms,at={WARM_UP + 6}s,rtt={shorter + 40}ms,at={WARM_UP + 18}s,rtt={shorter}ms"
    scene = play(changes, link.mbit, own(direction, driver, 0, 30))
    return {"new rtt": 1 + max(scene.time_to_reach("own", 0.9 * full(link), start + 1, start + 12) for start in (6, 18)),
            "ping": max(scene.ping(10, 18) - 40, scene.ping(22, 30)) - shorter}


def together(link, *commands):
    scene = play(str(link), link.mbit, *commands)
    return {"ping": scene.ping(5, 25) - link.rtt, "total": 100 * scene.rate("own", 5, 25) / full(link),
            "silence": scene.longest_silence("own", 25)}


def eight(link, direction, driver):
    return together(link, own(direction, driver, 0, 25, connections=8))


def two(link, direction, driver):
    scene = play(str(link), link.mbit, own(direction, driver, 0, 25), own(direction, driver, 3, 25, "second"))
    return {"ping": scene.ping(5, 25) - link.rtt,
            "total": 100 * (scene.rate("own", 5, 25) + scene.rate("second", 5, 25)) / full(link),
            "silence": max(scene.longest_silence(name, 25) for name in ("own", "second"))}


def against_auto(keys, link, direction, driver):
    scenes = [play(f"{link},{keys}", link.mbit, transfer(direction, "own", 0, 20, launcher(driver, policy)))
              for policy in ("auto", "background")]
    return {"of auto": 100 * scenes[1].rate("own", 0, 20) / scenes[0].rate("own", 0, 20)}


def lossy(link, direction, driver):
    return against_auto("loss=1%,queue=1000", link, direction, driver)


def jitter(link, direction, driver):
    return against_auto(f"jitter={link.rtt * 125}us", link, direction, driver)


def shallow(link, direction, driver):
    """The queue holds 5 ms."""
    keys = f"{link},queue={link.mbit * 5 // 12}"
    beside = [play(keys, link.mbit, first, transfer(direction, "neighbour", 3, 25)).rate("neighbour", 6, 25) / full(link)
              for first in (transfer(direction, "own", 0, 25), own(direction, driver, 0, 25))]
    return {"neighbour": 100 * beside[1], "beside plain": 100 * beside[0]}


def ten_minutes(link, direction, driver):
    scene = play(str(link), link.mbit, own(direction, driver, 0, 600))
    return {"ping": scene.ping(0, 60) - link.rtt, "creep": scene.ping(540, 600) - link.rtt,
            "total": 100 * scene.rate("own", 0, 600) / full(link)}


@functools.cache
def plain_on_radio(link, direction, start):
    """A radio's rate depends on the time, so a transfer is compared with one that ran over the same seconds."""
    return play(str(link), link.mbit(direction), transfer(direction, "own", start, 30))


def radio_alone(link, direction, driver):
    scene, other = play(str(link), link.mbit(direction), own(direction, driver, 0, 30)), plain_on_radio(link, direction, 0)
    idle = other.ping(-WARM_UP, 0)
    return {"on radio": 100 * scene.rate("own", 0, 30) / other.rate("own", 0, 30),
            "radio ping": scene.ping(0, 30) - idle, "plain ping": other.ping(0, 30) - idle}


def radio_later(link, direction, driver):
    scene = play(str(link), link.mbit(direction), own(direction, driver, 0, 30), transfer(direction, "neighbour", 6, 30))
    return {"later on radio": 100 * scene.rate("neighbour", 9, 30) / plain_on_radio(link, direction, 6).rate("own", 9, 30)}


def radio_earlier(link, direction, driver):
    scene = play(str(link), link.mbit(direction), own(direction, driver, 4, 30), transfer(direction, "neighbour", 0, 30))
    return {"earlier on radio": 100 * scene.rate("neighbour", 7, 30) / plain_on_radio(link, direction, 0).rate("own", 7, 30)}


RADIOS = [Radio("rate=30Mbit,rtt=45ms,queue=300,pause=5ms,fade=50%", 30, 30),
          Radio("rate=20Mbit,rtt=60ms,queue=300,pause=10ms,fade=60%", 20, 20),
          Radio("rate=50Mbit,rtt=25ms,queue=400,pause=3ms,fade=30%", 50, 50),
          Radio("lte", 60, 24)]
LINKS = [Link(2, 5), Link(2, 150), Link(16, 20), Link(200, 5), Link(200, 150)]
GROUPS = {
    "alone": ([alone], LINKS),
    "neighbour": ([later, earlier], LINKS),
    "change": ([new_rate, new_rtt], LINKS[:4]),
    "several": ([eight, two], LINKS[:4]),
    "lossy": ([lossy], [Link(100, 40)]),
    "jitter": ([jitter], [Link(16, 20), Link(50, 40)]),
    "radio": ([radio_alone, radio_later, radio_earlier], RADIOS),
    "shallow": ([shallow], [Link(50, 40)]),
    "long": ([ten_minutes], [Link(16, 20)]),
}
WAYS = list(itertools.product(("up", "down"), ("library", "supervisor")))


def cell(target, values):
    """The worse of the two drivers, uploading and downloading."""
    worst = [target.worst([value for (way, _), value in values if way == direction]) for direction in ("up", "down")]
    text = ", ".join("never" if value == math.inf else f"{value:.{1 if value < 20 else 0}f}" for value in worst)
    return tables.judged(text, all(map(target.is_met, worst)))


def table(name, scenes, links, results):
    columns = list(dict.fromkeys(key for scene in scenes for key in results[scene, links[0], *WAYS[0]]))
    tables.heading(f"{name}: upload, download", *(TARGETS[key].title for key in columns))
    for link in links:
        found = [(way, results[scene, link, *way]) for scene in scenes for way in WAYS]
        tables.row(link.title,
                   *(cell(TARGETS[key], [(way, each[key]) for way, each in found if key in each]) for key in columns))


CHATTER = shlex.join([sys.executable, "-S", str(lab.TEST_PROGRAMS / "chatter.py")])


def spent(command):
    """Seconds of CPU, in all of the command's processes, and seconds in all."""
    start = time.monotonic()
    _, status, usage = os.wait4(os.posix_spawnp("sh", ["sh", "-c", command], os.environ), 0)
    if status != 0:
        raise RuntimeError(f"{command}: status {status}")
    return usage.ru_utime + usage.ru_stime, time.monotonic() - start


def cost():
    """Medians of five runs, which take turns."""
    launchers = {"no library": "", **{f"`{policy}`, {driver}": launcher(driver, policy)
                                      for driver in ("library", "supervisor", "both") for policy in ("auto", "background")}}
    with subprocess.Popen([*shlex.split(CHATTER), "serve"], stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline())
            runs = [{name: (spent(f"{under} {CHATTER} idle {port} 5")[0], spent(f"{under} {CHATTER} brief {port} 5000")[1])
                     for name, under in launchers.items()} for _ in range(5)]
        finally:
            server.terminate()
    tables.heading("under", "900 nearly idle connections for 5 s: ms of CPU", "5,000 brief ones: ms")
    for name in launchers:
        tables.row(name, *(f"{1000 * statistics.median(column):.0f}" for column in zip(*(run[name] for run in runs))))


def in_labs(chosen):
    groups = chosen.values()
    all_links = {link for _, links in groups for link in links}
    side_by_side(plain, [(link,) for link in all_links if isinstance(link, Link)])
    side_by_side(plain_on_radio, itertools.product(all_links & set(RADIOS), ("up", "down"), (0, 6)))
    cases = [(scene, link, *way) for scenes, links in reversed(groups) for link in links for scene in scenes for way in WAYS]
    results = dict(zip(cases, side_by_side(lambda scene, *rest: scene(*rest), cases)))
    for name, group in chosen.items():
        table(name, *group, results)


def main(words):
    names = lab.chosen([*GROUPS, "cost"], words)
    starts = tuple(word for word in words if word not in names)
    chosen = {name: (scenes, kept) for name, (scenes, links) in GROUPS.items()
              if name in names and (kept := [link for link in links if str(link).startswith(starts or "")])}
    for start in starts:
        if not any(str(link).startswith(start) for _, links in chosen.values() for link in links):
            sys.exit(f"'{start}' is neither a group nor the beginning of a link of the chosen groups")
    lab.require_bbr()
    in_labs(chosen)
    if "cost" in names:
        cost()


if __name__ == "__main__":
    main(sys.argv[1:])
