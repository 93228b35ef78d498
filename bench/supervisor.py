"""What the supervisor of `nagle CMD` costs.

usage: bench/run supervisor [RUNS] [start|beside|strangers|ended|brief|epoll]...

`nagle --json` drives a program from outside, over loopback and as an ordinary user. Up to 100 of its connections carry
traffic. It also has a listener, whose drops are read four times a second for the summary. CPU is a share of one core
over 10 s, and a figure is the median of three runs, or of RUNS.

The kernel counts opened connections for a whole network namespace, so other programs' new connections (`strangers`)
make the supervisor search its own tree at every step. Every 10 s it reads all descriptors again; beside 10,000, a
connection that opens just then is found late.

`epoll` is the risk to an epoll server under `attach --follow`. For 20 s the server opens a connection each millisecond,
closes each without EPOLL_CTL_DEL, and counts those that epoll reports after their `close`. `auto` finds nothing to
change on them and takes no copy. `tos=ef` takes a copy of each one that it finds, and a run may see such a report.
"""
import os
import random
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import time

TOS = (socket.IPPROTO_IP, socket.IP_TOS)
WINDOW = 10  # seconds; it then always holds one of the full searches, which come as often
# With the summary, which is the dearer case. The subject drops the library, so that it is driven from outside.
NAGLE = ["nagle", "--json", "summary.json"]
OUTSIDE = ["env", "-u", "LD_PRELOAD"]
listener = socket.create_server(("127.0.0.1", 0), backlog=1024)


def pair():
    return socket.create_connection(listener.getsockname()), listener.accept()[0]


def close(ends):
    ends[0].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")  # leaves no TIME_WAIT behind
    for end in ends:
        end.close()


def talk(pairs, seconds):
    """Sends a byte on up to 100 of the connections every 10 ms."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for client, server in pairs[:50]:
            client.send(b"x")
            server.recv(1)
        time.sleep(0.01)


def churn(seconds):
    """Ends 400 connections a second, each of which lasts for long enough to be found."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pairs = [pair() for _ in range(20)]
        time.sleep(0.1)
        for ends in pairs:
            close(ends)


def parents_cpu():
    return int(open(f"/proc/{os.getppid()}/schedstat").read().split()[0]) / 1e9


def parents_megabytes():
    return next(int(line.split()[1]) for line in open(f"/proc/{os.getppid()}/status") if "VmHWM" in line) * 1024 / 1e6


def cpu_percent_during(work):
    cpu, start = parents_cpu(), time.monotonic()
    work()
    return 100 * (parents_cpu() - cpu) / (time.monotonic() - start)


def milliseconds_to_find():
    """From connect() until the bulk mark is gone."""
    time.sleep(random.uniform(0.05, 0.1))
    client = socket.socket()
    client.setsockopt(*TOS, 0x20)
    start = time.monotonic()
    client.connect(listener.getsockname())
    server = listener.accept()[0]
    while client.getsockopt(*TOS) != 0 and time.monotonic() < start + 20:
        time.sleep(0.0005)
    elapsed = time.monotonic() - start
    close((client, server))
    return 1000 * elapsed


def beside(count):
    pairs = [pair() for _ in range(count // 2)]
    talk(pairs, 1 + count / 2000)
    cpu = cpu_percent_during(lambda: talk(pairs, WINDOW))
    print(cpu, parents_megabytes(), max(milliseconds_to_find() for _ in range(20)))
    for ends in pairs:
        close(ends)


def find(count):
    with socket.socket():  # unconnected, so no listing ever has it
        print(statistics.median(milliseconds_to_find() for _ in range(count)))


def ended(seconds):
    churn(8)  # fills the list of recent connections
    before = cpu_percent_during(lambda: churn(WINDOW)), parents_megabytes()
    churn(seconds)
    print(*before, cpu_percent_during(lambda: churn(WINDOW)), parents_megabytes())


def brief(count):
    start = time.monotonic()
    for _ in range(count):
        close(pair())
    print(1e6 * (time.monotonic() - start) / count)


def stranger(count):
    """Not in the tree: many processes and connections, with new ones of both all the time."""
    sleepers = [subprocess.Popen(["sleep", "100"]) for _ in range(count)]
    pairs = [pair() for _ in range(count)]
    print(flush=True)
    os.set_blocking(0, False)
    while sys.stdin.buffer.read(1) is None:
        close(pair())
        subprocess.run(["sleep", "0.02"])
    for sleeper in sleepers:
        sleeper.kill()
        sleeper.wait()
    for ends in pairs:
        close(ends)


def run(prefix, role, number):
    output = subprocess.run([*prefix, sys.executable, "supervisor.py", "--role", role, str(number)], stdout=subprocess.PIPE, check=True)
    return [float(word) for word in output.stdout.split()]


def medians(runs, *call):
    return [statistics.median(column) for column in zip(*(run(*call) for _ in range(runs)))]


def milliseconds_to_run(command):
    start = time.monotonic()
    subprocess.run(command, check=True)
    return 1000 * (time.monotonic() - start)


def beside_strangers(runs, count):
    with subprocess.Popen([sys.executable, "supervisor.py", "--role", "stranger", str(count)], stdin=-1, stdout=-1) as others:
        others.stdout.readline()
        return medians(runs, NAGLE + OUTSIDE, "beside", 10)[0]


def reported_after_close(policy, gap):
    """Of a million connections that a followed server closes, those that epoll reports afterwards."""
    with subprocess.Popen(["./epoll_server", "20", str(gap)], stdout=subprocess.PIPE) as server:
        subprocess.run(["nagle", "attach", "--follow", "-p", policy, str(server.pid)], capture_output=True, check=True)
        closed, _, late, *_ = server.stdout.read().split()
    return 1e6 * int(late) / int(closed), int(closed)


def main():
    import lab  # not in the roles, which run from a copy of this file that an ordinary user can reach
    import tables

    known = ("start", "beside", "strangers", "ended", "brief", "epoll")
    runs, words = lab.arguments(3, known)
    groups = lab.chosen(known, words)
    if most_files < 20000:
        sys.exit("18,000 connections need a higher limit on open files")
    shutil.copy(__file__, ".")
    if "epoll" in groups:
        lab.compile_program(lab.TEST_PROGRAMS / "epoll_server.cpp")
    lab.drop_root()

    def row(case, figure, unit, most=None):
        target = ["", "reported"] if most is None else [f"< {most:.3g}{unit}", tables.verdict(figure < most)]
        tables.row(case, f"{figure:.3g}{unit}", *target)

    tables.heading("case", "figure", "target", "result")
    if "start" in groups:
        added = [milliseconds_to_run(NAGLE + ["true"]) - milliseconds_to_run(["true"]) for _ in range(100 * runs)]
        row("added to starting and ending", statistics.median(added), " ms", 10)
    if "beside" in groups:
        for count, most_cpu in ((10, 1), (10_000, 5)):
            cpu, megabytes, slowest = medians(runs, NAGLE + OUTSIDE, "beside", count)
            row(f"CPU beside {count:,} connections", cpu, "%", most_cpu)
            row(f"memory beside {count:,} connections", megabytes, " MB", 30)
            row(f"slowest of 20 to find a connection, beside {count:,}", slowest, " ms", 50)
    if "strangers" in groups:
        crowd = [pair() for _ in range(9000)]
        row("median time to find one among 18,000 of other processes", medians(runs, NAGLE + OUTSIDE, "find", 20)[0], " ms")
        while crowd:
            close(crowd.pop())
        few = beside_strangers(runs, 10)
        row("CPU beside 10 connections, among 10 other processes and 20 connections that keep changing", few, "%", 1)
        row("the same among 1,000 and 2,000", beside_strangers(runs, 1000), "%", 1.25 * few + 0.1)
    if "ended" in groups:
        cpu, megabytes, later_cpu, later_megabytes = run(NAGLE + OUTSIDE, "ended", 20)
        row("CPU while 400 connections end each second", cpu, "%")
        row("the same, 10,000 connections later", later_cpu, "%", 1.25 * cpu + 0.1)
        row("memory added by those", later_megabytes - megabytes, " MB", 0.3)
    if "brief" in groups:
        prefixes = {"`nagle run -p auto`": ["nagle", "run", "-p", "auto", "--"], "`nagle --json`": NAGLE}
        times = [[run(prefix, "brief", 30_000)[0] for prefix in prefixes.values()] for _ in range(runs)]
        for name, column in zip(prefixes, zip(*times)):
            row(f"one of 30,000 brief connections under {name}", statistics.median(column), " µs")
    if "epoll" in groups:
        for policy in ("auto", "tos=ef"):
            late, closed = reported_after_close(policy, 1000)
            row(f"a server followed with `{policy}` closes {closed:,} connections: reported afterwards", late, " in a million")


most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
if sys.argv[1:2] == ["--role"]:
    {role.__name__: role for role in (beside, find, ended, brief, stranger)}[sys.argv[2]](int(sys.argv[3]))
else:
    main()
