"""The jobs of job_diagnosis.py. Each is sized to its path so that one part of the time is far larger than any other."""
import math
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass

from lab import TEST_PROGRAMS
from paths import Link

JOBS = shlex.quote(str(TEST_PROGRAMS / "jobs.sh"))
PYTHON = shlex.quote(sys.executable)
RCLONE = "rclone -q --config rclone.conf --webdav-url http://lab:8080"


@dataclass(frozen=True)
class Route:
    link: Link

    def number(self, key: str) -> float:
        found = re.search(rf"{key}=([0-9.]+)", self.link.keys)
        return float(found[1]) if found else 0

    @property
    def rtt(self) -> float:
        return (self.number("rtt") + 2 * self.number("pause")) / 1e3

    @property
    def rate(self) -> float:
        """Bytes a second that even cubic gets."""
        loss = self.number("loss") / 100
        under_loss = 40e-3 / 6 / self.rtt / math.sqrt(loss) if loss > 0 else math.inf  # half of Mathis's formula
        return min(self.link.mbit, under_loss, self.link.buffer_mbit / 2) * 125_000

    @property
    def seconds(self) -> float:
        """Well above what a login takes."""
        return round(max(5, 50 * self.rtt), 1)

    def times(self, trips_each: float, most: int = 400) -> int:
        """How many pieces of work fill that time with round trips."""
        return min(most, max(3, round(self.seconds / self.rtt / trips_each)))

    def is_long(self) -> bool:
        """A round trip outlasts the start of a process, and the sending of a small file."""
        return self.rtt >= 0.03 and self.rate * self.rtt >= 15_000


@dataclass(frozen=True)
class Job:
    near: str
    far: str = ""
    prepare: str = "true"
    mbit: float = 0  # that the lab must carry


@dataclass(frozen=True)
class Kind:
    name: str
    part: str
    build: Callable[[Route], Job]
    suits: Callable[[Route], bool] = lambda route: True


def files(count: int, size: int = 1000) -> str:
    return f"{JOBS} files tree {count} {size}"


def urls(count: int) -> str:
    return " ".join(f"http://lab/tree/{number:03}" for number in range(count))


def bulk(route: Route, command: str, far: str = "", prepare: str = "truncate -s 20G big", longer: int = 1) -> Job:
    """It is cut off, so its size need not suit the rate that it gets."""
    return Job(f"timeout {route.seconds * longer} {command} 2>errors; true", far, prepare, route.link.mbit)


def trickle(route: Route, role: str) -> str:
    """Writes or reads at a fifth of the path's rate."""
    size = max(500, min(32768, round(route.rate / 50)))
    step = f"os.write(1, bytes({size}))" if role == "write" else f"os.read(0, {size})"
    return f"{PYTHON} -c " + shlex.quote(f"import os, time\nwhile {step}: time.sleep({size * 5 / route.rate:.4f})")


def dialogue(name: str, build: Callable[[Route], Job]) -> Kind:
    return Kind(name, "round_trips", build, Route.is_long)


def speeds_up_soon(route: Route) -> bool:
    """Whether TCP outruns a slow end early in the run. On a longer path, or one whose queue cannot take a burst, it is
    truly the limit for much of it."""
    return route.rtt <= 0.12 and route.number("queue") >= max(30, route.link.mbit * route.rtt * 125_000 / 1500 / 2)


def fills_ssh(route: Route) -> bool:
    """Whether ssh's window and the pipes fill early in the run, after which the reader sets the pace."""
    return speeds_up_soon(route) and route.rate * route.seconds >= 20e6


KINDS = [
    dialogue("`scp -r` of small files", lambda route: Job("scp -qr tree lab:$PWD/copy", "", files(route.times(4)))),
    dialogue("sftp fetches small files", lambda route: Job(
        "echo get -R $PWD/tree copy | sftp -q -b - lab", "", files(route.times(4)))),
    dialogue("one ssh after another", lambda route: Job(f"for n in $(seq {route.times(12)}); do ssh lab true; done")),
    dialogue("rclone with small files", lambda route: Job(
        f"{RCLONE} copy tree :webdav:copy", f"{JOBS} serve webdav", files(route.times(0.75)))),
    Kind("restic over sftp", "round_trips", lambda route: bulk(
        route, "restic -q -r sftp:lab:$PWD/repo backup big", "",
        "head -c 60M /dev/urandom >big; restic -q -r repo init", 2),
        lambda route: route.is_long() and route.rate * route.rtt >= 300_000),
    dialogue("git with submodules", lambda route: Job(
        "git clone -q --recurse-submodules lab:$PWD/repo copy", "", f"{JOBS} submodules repo {route.times(15)}")),
    dialogue("curl with many URLs", lambda route: Job(
        f"curl -s --remote-name-all {urls(route.times(1))}", f"{JOBS} serve http", files(route.times(1)))),
    dialogue("`wget -r`", lambda route: Job(
        "wget -q -r -np -P copy http://lab/tree/", f"{JOBS} serve http", files(route.times(1)))),
    dialogue("pg_dump", lambda route: Job(
        "pg_dump -h lab -U shop shop -f dump", f"{JOBS} serve postgres {route.times(3)} 10")),
    dialogue("mysqldump", lambda route: Job(
        "mysqldump --no-defaults -h lab shop -r dump", f"{JOBS} serve mariadb {route.times(12)} 10")),

    Kind("scp of a large file", "moving", lambda route: bulk(route, "scp -q big lab:$PWD/copy")),
    Kind("rsync fetches a large file", "moving", lambda route: bulk(route, "rsync -q lab:$PWD/big copy")),
    Kind("borg", "moving", lambda route: bulk(
        route, "borg create lab:$PWD/repo::a - </dev/urandom", "", "borg init -e none repo", 2),
        lambda route: route.link.mbit <= 100),
    Kind("curl fetches a large file", "moving", lambda route: bulk(
        route, "curl -s http://lab/big | wc -c", f"{JOBS} serve http")),
    Kind("rclone sends a large file", "moving", lambda route: bulk(
        route, f"{RCLONE} copy big :webdav:copy", f"{JOBS} serve webdav")),

    Kind("a slow remote command", "far_end", lambda route: Job(f"ssh lab 'sleep {route.seconds}; echo done'")),
    Kind("slow queries", "far_end", lambda route: Job(
        "psql -q -h lab -U shop shop" + f" -c 'select pg_sleep({route.seconds / 8})'" * 8,
        f"{JOBS} serve postgres 1 10")),
    Kind("ssh from a slow source", "far_end", lambda route: bulk(
        route, f"ssh lab {shlex.quote(trickle(route, 'write'))} | wc -c"), speeds_up_soon),
    Kind("ssh to a slow reader", "far_end", lambda route: bulk(
        route, f"ssh lab {shlex.quote(trickle(route, 'read'))} </dev/zero"), fills_ssh),

    Kind("a slow source into ssh", "program", lambda route: bulk(
        route, "sh -c " + shlex.quote(f"{trickle(route, 'write')} | ssh lab wc -c")), speeds_up_soon),
    Kind("curl into a slow reader", "program", lambda route: bulk(
        route, "sh -c " + shlex.quote(f"curl -s http://lab/big | {trickle(route, 'read')}"), f"{JOBS} serve http"),
        speeds_up_soon),
    Kind("psql with pauses", "program", lambda route: Job(
        "psql -q -h lab -U shop shop" + f" -c 'select 1' -c '\\! sleep {route.seconds / 8}'" * 8,
        f"{JOBS} serve postgres 1 10")),
    Kind("borg with lzma", "program", lambda route: bulk(
        route, "borg create -C lzma,9 lab:$PWD/repo::a big", "",
        "borg init -e none repo; head -c 150M /dev/urandom | base64 >big", 3),
        lambda route: route.rate >= 8e6),  # lzma gives about 2 MB a second

    Kind("a slow start-up", "unconnected", lambda route: Job(
        f"sleep {route.seconds}; curl -sO {urls(1)}", f"{JOBS} serve http", files(1))),
    Kind("pauses between calls", "unconnected", lambda route: Job(
        f"for n in 1 2 3; do curl -sO {urls(1)}; sleep {route.seconds / 3}; done", f"{JOBS} serve http", files(1))),
]
