"""What the benchmarks share for running things: labs, rounds, arguments and the programs that they compile.

The runner starts each benchmark in an empty folder, with the build's programs in PATH.
"""
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Case = TypeVar("Case")
Result = TypeVar("Result")

BENCH = Path(__file__).resolve().parent
TEST_PROGRAMS = BENCH.parent / "tests/programs"
PAYLOAD = 1448 / 1500  # of a link's rate
NOBODY = 65534
# The marking that OpenSSH gives a transfer depends on its version, so the benchmarks ask for the commonest.
SSH = ["ssh", "-o", "IPQoS=cs1"]


class Failure(Exception):
    """A command failed, or delivered wrong data."""


@dataclass(frozen=True)
class Output:
    text: str
    errors: str

    @property
    def was_late(self) -> bool:
        """Whether the emulator of a lab fell behind its link."""
        return "could not keep up" in self.errors


def built(path: str) -> Path:
    return Path(os.environ["NAGLE_BUILD"], path)


def execute(command: Sequence[str], folder: Path = Path(), variables: Mapping[str, str] | None = None) -> Output:
    environment = {**os.environ, "PWD": str(folder.resolve()), **(variables or {})}
    done = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True,
                          text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise Failure(f"{shlex.join(command)} ended with {done.returncode}:\n{done.stdout[-4000:]}{done.stderr}")
    return Output(done.stdout, done.stderr)


def in_lab(link: str, command: Sequence[str], folder: Path = Path(), far: str = "",
           variables: Mapping[str, str] | None = None) -> Output:
    """Runs the command at the near end of a new lab.

    On the link `loopback` it runs at the far end, where an sshd and a key for it make `lab` a login over loopback.
    """
    if link.startswith("loopback"):
        link = "lan"
        command = ["ssh", "-n", "lab", f"cd {shlex.quote(str(folder.resolve()))} && {shlex.join(command)}"]
    options = ["--link", link, *(["--far", far] if far else [])]
    return execute(["nagle", "lab", *options, "--", *command], folder, variables)


def shell(script: str, *words: str) -> list[str]:
    return ["bash", "-o", "pipefail", "-c", script, "bash", *words]


@contextmanager
def new_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=".") as name:
        yield Path(name).resolve()


def compile_program(source: Path, *options: str, name: str = "") -> Path:
    """The measured programs are compiled here, so that any build of libnagle can be measured."""
    program = Path(name or source.stem).resolve()
    execute([os.environ.get("CXX", "c++"), "-std=c++20", "-O3", "-pthread", *options, "-o", str(program), str(source)])
    return program


def drop_root() -> None:
    """Goes on as an ordinary user, who owns this folder and has a copy of the build in it."""
    os.environ["HOME"] = os.getcwd()
    if os.geteuid() != 0:
        return
    for part in "bin", "lib":
        shutil.copytree(built(part), f"build/{part}", symlinks=True)
    execute(["chown", "-hR", f"{NOBODY}:{NOBODY}", "."])
    os.environ["NAGLE_BUILD"] = os.path.abspath("build")
    os.environ["PATH"] = f"{built('bin')}:/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin"
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


def require_bbr() -> None:
    if "bbr" not in Path("/proc/sys/net/ipv4/tcp_available_congestion_control").read_text().split():
        sys.exit("This needs bbr, which is not loaded: sudo modprobe tcp_bbr")


def arguments(count: int, known: Collection[str]) -> tuple[int, list[str]]:
    """Reads [COUNT] [WORD]... from the command line. Returns the count or its default, and the words."""
    words = sys.argv[1:]
    if words and words[0].isdecimal() and int(words[0]) > 0:
        count = int(words.pop(0))
    for word in words:
        if word not in known:
            sys.exit(f"'{word}' is not " + (f"one of: {' '.join(known)}" if known else "a count above 0"))
    return count, words


def chosen(known: Collection[str], words: Collection[str]) -> list[str]:
    """Those that the words name, or all if they name none."""
    return [each for each in known if each in words] or list(known)


def in_rounds(count: int, variants: Sequence[Case], run: Callable[[Case, int], Result]) -> dict[Case, list[Result]]:
    """Every round runs all the variants in a new order. Rounds are numbered from 1."""
    results: dict[Case, list[Result]] = {variant: [] for variant in variants}
    for number in range(1, count + 1):
        for variant in random.sample(variants, len(variants)):
            results[variant].append(run(variant, number))
    return results


def at_once(most: int, run: Callable[[Case], Result], cases: Iterable[Case]) -> list[Result]:
    with ThreadPoolExecutor(max(most, 1)) as pool:
        return list(pool.map(run, cases))


def side_by_side_limit(usual: int) -> int:
    return int(os.environ.get("SIDE_BY_SIDE") or usual)


class Budget:
    """Lets labs run side by side while their rates add up to what the machine can emulate."""

    def __init__(self, mbit: float) -> None:
        self.whole = self.left = mbit
        self.changed = threading.Condition()

    @contextmanager
    def spend(self, mbit: float) -> Iterator[None]:
        cost = min(round(mbit) + 10, self.whole)
        with self.changed:
            self.changed.wait_for(lambda: self.left >= cost)
            self.left -= cost
            time.sleep(0.2)  # so that labs do not all start at once
        try:
            yield
        finally:
            with self.changed:
                self.left += cost
                self.changed.notify_all()


budget = Budget(330)
