"""How exactly `upload` and `download` hold their rate, and what they cost beside trickle.

usage: bench/run rates [RUNS] [accuracy|trickle]...

`accuracy` runs each case once for 30 s on a link of 100 Mbit/s. A cell is "upload, download": how many percent the
worst ten seconds were off the limit, as the receiver saw them. The target is 5. At 20 ms the smallest window lets each
download have 0.6 Mbit/s, so several cannot be held to 1 Mbit/s, and a warning says so.

`trickle` has rsync copy 8 MiB at 8 Mbit/s, and compares the copy. Its figures are medians of three runs, or of RUNS.
"""
import os
import statistics

import lab
import tables
from scene import launcher, play, side_by_side, transfer

SECONDS = 30
PARTS = ("accuracy", "trickle")
RUNS, WORDS = lab.arguments(3, PARTS)
KEYS = {"up": "upload", "down": "download"}


def trickle(mbit):
    kibibytes = round(mbit * 125_000 / 1024)
    return f"trickle -s -u {kibibytes} -d {kibibytes}"


def shell(*commands):
    return "sh -c '" + " & ".join(commands) + " & wait'"


def one(direction, under):
    return transfer(direction, "own", 0, SECONDS, under)


def eight(direction, under):
    """Four processes with two connections each. One of them is out of the library's reach."""
    return f"{under} " + shell(*(transfer(direction, "own", 0, SECONDS, drop, 2) for drop in ("", "", "", "env -u LD_PRELOAD")))


def coming_and_going(direction, under):
    return f"{under} " + shell(transfer(direction, "own", 0, SECONDS), transfer(direction, "own", 4, 12, "", 4),
                               transfer(direction, "own", 17, 23, "", 2))


CASES = [("one connection, the library alone", one, "library"), ("one connection, the supervisor alone", one, "supervisor"),
         ("eight connections in four processes", eight, "both"), ("connections that come and go", coming_and_going, "both")]
LIMITS = [(1, 20), (8, 20), (8, 100), (50, 20)]  # Mbit/s, and the round trip in milliseconds


def worst_errors(command, driver, mbit, rtt, direction):
    """In percent: of any ten seconds, and of those that leave out the first second."""
    under = launcher(driver, f"{KEYS[direction]}={mbit}Mbit")
    scene = play(f"rate=100Mbit,rtt={rtt}ms", mbit, command(direction, under))
    errors = [100 * (scene.rate("own", step / 2, step / 2 + 10) / mbit - 1) for step in range(2 * (SECONDS - 10) + 1)]
    return max(errors, key=abs), max(errors[2:], key=abs)


def accuracy(heading, errors):
    errors = iter(errors)
    yield [heading, *(f"{mbit} Mbit/s, {rtt} ms" for mbit, rtt in LIMITS)]
    for title, *_ in CASES:
        pairs = [(next(errors), next(errors)) for _ in LIMITS]
        yield [title, *(tables.judged(f"{up:+.1f}, {down:+.1f}", max(abs(up), abs(down)) <= 5) for up, down in pairs)]


def copy(under, direction):
    """The time and the CPU time of an rsync of 8 MiB; None if it failed."""
    paths = "../data lab:$PWD/copy" if direction == "up" else "lab:$PWD/../data copy"
    scene = play("rate=100Mbit,rtt=20ms", 100,
                 f"bash -c 'TIMEFORMAT=\"%R %U %S\"; {{ time {under} {paths}; }} 2>times' ; cmp -s ../data copy || : >times")
    if not (scene.directory / "times").read_text():
        return None
    real, user, system = map(float, (scene.directory / "times").read_text().split()[-3:])
    return real, user + system


def medians(runs):
    cells = [f"{statistics.median(figures):.2f}" for figures in zip(*filter(None, runs))] or ["", ""]
    failures = runs.count(None)
    return [f"{cells[0]} ({failures} of {RUNS} failed)".strip() if failures else cells[0], cells[1]]


def beside_trickle():
    with open("data", "wb") as data:
        data.write(os.urandom(8 << 20))
    # trickle does not follow a fork, so it goes before the ssh.
    tools = {"no limit": "rsync", "trickle": f'rsync -e "{trickle(8)} ssh"',
             "the library alone": f"{launcher('library', 'upload=8Mbit,download=8Mbit')} rsync",
             "`nagle`": f"{launcher('both', 'upload=8Mbit,download=8Mbit')} rsync"}
    yield ["8 MiB at 8 Mbit/s: 8.4 s and a login", "upload, s", "CPU, s", "download, s", "CPU, s"]
    for title, under in tools.items():
        runs = side_by_side(copy, [(under, way) for way in KEYS for _ in range(RUNS)])
        yield [title, *medians(runs[:RUNS]), *medians(runs[RUNS:])]


def show(heading, *rows):
    tables.heading(*heading)
    for cells in rows:
        tables.row(*cells)


if "accuracy" in lab.chosen(PARTS, WORDS):
    cases = [(command, driver, *limit, way) for _, command, driver in CASES for limit in LIMITS for way in KEYS]
    whole, later = zip(*side_by_side(worst_errors, cases))
    show(*accuracy("% off in the worst ten seconds, ≤ 5: upload, download", whole))
    show(*accuracy("the same, without the first second", later))
if "trickle" in lab.chosen(PARTS, WORDS):
    show(*beside_trickle())
