"""The measurements of supervisor.sh. Prints rows of a Markdown table, and ends with 1 if a target was missed."""
import os
import random
import resource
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
    output = subprocess.run([*prefix, sys.executable, __file__, role, str(number)], stdout=subprocess.PIPE, check=True)
    return [float(word) for word in output.stdout.split()]


def medians(runs, *call):
    return [statistics.median(column) for column in zip(*(run(*call) for _ in range(runs)))]


def milliseconds_to_run(command):
    start = time.monotonic()
    subprocess.run(command, check=True)
    return 1000 * (time.monotonic() - start)


def beside_strangers(runs, count):
    with subprocess.Popen([sys.executable, __file__, "stranger", str(count)], stdin=-1, stdout=-1) as others:
        others.stdout.readline()
        return medians(runs, NAGLE + OUTSIDE, "beside", 10)[0]


def reported_after_close(policy, gap):
    """Of a million connections that a followed server closes, those that epoll reports afterwards."""
    with subprocess.Popen(["./epoll_server", "20", str(gap)], stdout=subprocess.PIPE) as server:
        subprocess.run(["nagle", "attach", "--follow", "-p", policy, str(server.pid)], capture_output=True, check=True)
        closed, _, late, *_ = server.stdout.read().split()
    return 1e6 * int(late) / int(closed), int(closed)


def main(runs):
    missed = []

    def row(case, figure, unit, most=None):
        missed.append(most is not None and figure >= most)
        target = ["", "reported"] if most is None else [f"< {most:.3g}{unit}", "**missed**" if missed[-1] else "met"]
        print("|", " | ".join([case, f"{figure:.3g}{unit}", *target]), "|", flush=True)

    added = [milliseconds_to_run(NAGLE + ["true"]) - milliseconds_to_run(["true"]) for _ in range(100 * runs)]
    row("added to starting and ending", statistics.median(added), " ms", 10)
    for count, most_cpu in ((10, 1), (10_000, 5)):
        cpu, megabytes, slowest = medians(runs, NAGLE + OUTSIDE, "beside", count)
        row(f"CPU beside {count:,} connections", cpu, "%", most_cpu)
        row(f"memory beside {count:,} connections", megabytes, " MB", 30)
        row(f"slowest of 20 to find a connection, beside {count:,}", slowest, " ms", 50)
    crowd = [pair() for _ in range(9000)]
    row("median time to find one among 18,000 of other processes", medians(runs, NAGLE + OUTSIDE, "find", 20)[0], " ms")
    while crowd:
        close(crowd.pop())
    few = beside_strangers(runs, 10)
    row("CPU beside 10 connections, among 10 other processes and 20 connections that keep changing", few, "%", 1)
    row("the same among 1,000 and 2,000", beside_strangers(runs, 1000), "%", 1.25 * few + 0.1)
    cpu, megabytes, later_cpu, later_megabytes = run(NAGLE + OUTSIDE, "ended", 20)
    row("CPU while 400 connections end each second", cpu, "%")
    row("the same, 10,000 connections later", later_cpu, "%", 1.25 * cpu + 0.1)
    row("memory added by those", later_megabytes - megabytes, " MB", 0.3)
    prefixes = {"`nagle run -p auto`": ["nagle", "run", "-p", "auto", "--"], "`nagle --json`": NAGLE}
    times = [[run(prefix, "brief", 30_000)[0] for prefix in prefixes.values()] for _ in range(runs)]
    for name, column in zip(prefixes, zip(*times)):
        row(f"one of 30,000 brief connections under {name}", statistics.median(column), " µs")
    for policy in ("auto", "tos=ef"):
        late, closed = reported_after_close(policy, 1000)
        row(f"a server followed with `{policy}` closes {closed:,} connections: reported afterwards", late, " in a million")
    sys.exit(any(missed))


most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
{role.__name__: role for role in (main, beside, find, ended, brief, stranger)}[sys.argv[1]](int(sys.argv[2]))
