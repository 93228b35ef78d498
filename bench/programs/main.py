"""Real programs and hard cases under `auto`, no policy and both modes of coalescing, beside no library.

usage: bench/run programs [ROUNDS] [loopback|lan|ROW]...

A ROW can be a pattern such as 'redis-*'; `bench/run programs --list` describes them all. Each has its own number of
rounds, unless ROUNDS is given.

  RUN_SECONDS=0.1  the length of a run
  OTHER_BUILD=DIR  also compares `auto` with that build's, whose speed it must keep within 15%
  CONTROL=1        loads the library nowhere, which shows the machine's noise

Runs are short, so they show what a connection pays early on. Client and server have a core each, and every run's data
is checked. Servers and interpreters stay up for five rounds, since one process can be some percent faster than the
next. Java uses only its first compiler.

Of the streams, only Node and `c-lines` set TCP_NODELAY, so only they gain from `auto`; Nagle's algorithm joins the
others' packets already. `auto` needs 8 ms of evidence, so it gains more on a longer stream. Where it has nothing to do,
a loop of bare writes such as `python-lines` shows the cost of the hook. `dd`'s socket is inherited, so it is never
buffered. socat makes about ten other system calls for each write. `ssh -L` joins what it reads by itself.

On loopback a request costs nginx or Redis so little that the hooks around its calls show. A connection's first 32
requests may also cost a system call each, to see whether Nagle's algorithm holds them, and `redis-1000` makes only six
on each.

`interactive` cannot cure `peer-nagle-stdio`, so that row's reference stalls too. System calls are counted by strace,
for each connection that carries one request.
"""
import contextlib
import fnmatch
import math
import os
import random
import subprocess
import sys

sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
import lab
import tables
import rows_cases  # each of these three adds to ROWS
import rows_programs
import rows_streams
from bench import LINKS, ROWS, Bench, Failure, prepare

RUN_SECONDS = float(os.environ.get("RUN_SECONDS", 0.1))
WORDS = sys.argv[1:]
ROUNDS = int(WORDS.pop(0)) if WORDS and WORDS[0].isdecimal() else 0
ROUNDS_PER_START = 5  # one process of a server can be some percent faster than the next, for all its life
OTHER = ["other"] if os.environ.get("OTHER_BUILD") else []
MODES = ["coalesce=cork", "coalesce=buffer"]


def choose_counts(run, row, variants):
    """Finds how much work makes a run.

    All get the reference's amount, except one that is over three times slower, which would take all the time there is.
    """
    def calibrate(variant, most):
        count = row.least
        for _ in range(5):
            fitting = max(row.least, round(run(variant, count) * RUN_SECONDS))
            # The count grows in steps, since a connection's first exchanges can be far faster than the rest.
            if fitting < 2 * count:
                return most if 3 * fitting >= most else fitting
            count = min(fitting, 30 * count)
            if count >= most:
                return most
        return count

    count = calibrate(row.reference, math.inf)
    return {variant: count if variant == row.reference else calibrate(variant, count) for variant in variants}


def measure(row, link):
    """Each variant's speed in each round."""
    variants = list(dict.fromkeys([row.reference, "plain", "auto", "bare", *OTHER]))
    if TABLES[row.table][2] is mode_cells:
        variants += MODES
    speeds = {variant: [] for variant in variants}
    counts = None
    for left in range(ROUNDS or row.rounds[link], 0, -ROUNDS_PER_START):
        with contextlib.ExitStack() as stack:
            run = row.start(Bench(link, random.sample(variants, len(variants)), stack))
            counts = counts or choose_counts(run, row, variants)
            for variant in variants * row.warm_up:
                run(variant, counts[variant])
            for _ in range(min(left, ROUNDS_PER_START)):
                for variant in random.sample(variants, len(variants)):
                    speeds[variant].append(run(variant, counts[variant]))
    return speeds


def ratio(above, below, least=0, most=math.inf):
    result = tables.ratio(above, below)
    return tables.judged(result.text(), least <= result.value <= most)


def speed_cells(_, speeds):
    return [ratio(speeds[variant], speeds["plain"], least=0.97) for variant in ("auto", "bare")]


def mode_cells(row, speeds):
    return speed_cells(row, speeds) + [ratio(speeds[mode], speeds["plain"], least=0.97) for mode in MODES]


def spawn_cells(_, speeds):
    return [ratio(speeds["plain"], speeds[variant], most=1.2) for variant in ("auto", "bare")]


def stall_cells(_, speeds):
    best = speeds["interactive"]
    return [ratio(best, speeds["plain"]).split()[0], *(ratio(best, speeds[each], most=1.3) for each in ("auto", "bare"))]


WITH_MODES = ["`auto`, ≥ 0.97", "no policy, ≥ 0.97", "`cork`, ≥ 0.97", "`buffer`, ≥ 0.97"]
TABLES = {
    "streams": ("speed beside no library", WITH_MODES, mode_cells),
    "programs": ("speed beside no library", WITH_MODES, mode_cells),
    "cases": ("speed beside no library", WITH_MODES[:2], speed_cells),
    "spawn": ("time beside no library", ["`auto`, ≤ 1.2", "no policy, ≤ 1.2"], spawn_cells),
    "stalls": ("time beside `interactive`", ["no library", "`auto`, ≤ 1.3", "no policy, ≤ 1.3"], stall_cells),
    "calls": ("system calls added", ["`auto`, ≤ 5", "no policy, ≤ 5"], None),
}


def cells_of(row, link):
    if row.table == "calls":
        with contextlib.ExitStack() as stack:
            calls = row.start(Bench(link, [], stack))
            plain = calls("plain")
            added = [(round(calls(variant) - plain, 1), most) for variant, most in (("auto", 5), ("bare", 5))]
        return [tables.judged(f"{count + 0:g}", count <= most) for count, most in added]
    speeds = measure(row, link)
    return TABLES[row.table][2](row, speeds) + [ratio(speeds["auto"], speeds[other], least=0.87) for other in OTHER]


def print_table(table, rows, link):
    """Returns whether every row ran."""
    title, columns, _ = TABLES[table]
    if OTHER and table != "calls":
        columns = [*columns, "`auto` / the other build's, ≥ 0.87"]
    heading = [f"{link}: {title}" if len(rows[0].rounds) > 1 else title, *columns]
    tables.heading(*heading)
    all_ran = True
    for row in rows:
        try:
            cells = cells_of(row, link)
        except (Failure, OSError, subprocess.SubprocessError) as failure:
            print(f"{row.name} on {link}: {failure}", file=sys.stderr)
            cells = ["**failed**"] * len(columns)
            all_ran = False
        tables.row(f"`{row.name}`", *cells)
    return all_ran


def main(words):
    if words == ["--list"]:
        print("\n".join(f"{row.name:24}{row.about}" for table in TABLES for row in ROWS if row.table == table))
        return 0
    links = [link for link in LINKS if link in words] or LINKS
    patterns = [word for word in words if word not in LINKS] or ["*"]
    chosen = [row for row in ROWS if set(links) & set(row.rounds)]
    for pattern in patterns:
        if not fnmatch.filter([row.name for row in chosen], pattern):
            print(f"no row on {' or '.join(links)} matches '{pattern}'; see --list", file=sys.stderr)
            return 2
    chosen = [row for row in chosen if any(fnmatch.fnmatch(row.name, pattern) for pattern in patterns)]
    if not os.path.exists("cases"):  # this is the first start, outside the lab
        lab.compile_program(lab.BENCH / "programs/cases.cpp")
        os.chmod(".", 0o755)  # PostgreSQL refuses to run as root, and the user that it gets must reach its files
        os.execvp("nagle", ["nagle", "lab", "--link", "lan", "--", sys.executable, *sys.argv])
    prepare()
    all_ran = True
    for table in TABLES:
        for link in links:
            if rows := [row for row in chosen if row.table == table and link in row.rounds]:
                all_ran &= print_table(table, rows, link)
    return 0 if all_ran else 1


sys.exit(main(WORDS))
