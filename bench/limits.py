"""The measurements of limits.sh. Prints Markdown tables, and ends with 1 if a target was missed."""
import os
import statistics
import sys

from scene import launcher, play, side_by_side, transfer

SECONDS = 30
RUNS = 3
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
        yield [title, *(f"{up:+.1f}, {down:+.1f}" + (" **missed**" if max(abs(up), abs(down)) > 5 else "") for up, down in pairs)]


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


def markdown(heading, *rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))


cases = [(command, driver, *limit, way) for _, command, driver in CASES for limit in LIMITS for way in KEYS]
whole, later = zip(*side_by_side(worst_errors, cases))
text = "\n\n".join([markdown(*accuracy("% off in the worst ten seconds, ≤ 5: upload, download", whole)),
                    markdown(*accuracy("the same, without the first second", later))])
print(text, end="\n\n", flush=True)
print(markdown(*beside_trickle()))
sys.exit("missed" in text)
