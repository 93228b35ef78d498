"""What the rows are written with: variants, servers and clients.

A row is a function that starts what it needs and returns run(variant, count). That does `count` operations, checks
their data, and returns how many it did in a second. Clients run on one core, and servers on another.
"""
import contextlib
import dataclasses
import functools
import itertools
import os
import resource
import select
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

HERE = Path(__file__).resolve().parent
PYTHON = [sys.executable, "-B"]
LINKS = ["loopback", "lan"]
CORES = sorted(os.sched_getaffinity(0))
TIMEOUT = 30
ROWS = []
PORTS = itertools.count(7000)


class Failure(Exception):
    pass


@dataclasses.dataclass
class Row:
    name: str
    about: str
    start: Callable
    table: str
    rounds: dict  # for each link that the row runs on
    least: int = 1  # the smallest count that the program takes
    warm_up: int = 1  # runs that are not counted
    reference: str = "plain"


def prepare():
    os.sched_setaffinity(0, CORES[:1])
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 20000), most))
    # Copies, since a server that runs as another user may not be able to reach the build.
    for name, variable in (("libnagle.so", "NAGLE_BUILD"), ("libnagle-other.so", "OTHER_BUILD")):
        if build := os.environ.get(variable):
            shutil.copy(f"{build}/lib/libnagle.so", name)


def variables(variant):
    if variant == "plain" or os.environ.get("CONTROL"):
        return {}
    library = os.path.abspath("libnagle-other.so" if variant == "other" else "libnagle.so")
    policy = {} if variant == "bare" else {"NAGLE_POLICY": "auto" if variant == "other" else variant}
    return {"LD_PRELOAD": library, "NAGLE_CONFIG": "/dev/null", **policy}


def under(variant):
    """The words that run a command under that variant."""
    return ["env", *(f"{name}={value}" for name, value in variables(variant).items())]


def check(condition, problem="the data is wrong"):
    if not condition:
        raise Failure(problem)


def words_of(command):
    return [str(word) for word in command]


def execute(variant, command, stdout=subprocess.PIPE):
    """Runs a command to its end. Returns its output and its seconds."""
    start = time.perf_counter()
    done = subprocess.run(words_of(command), env=os.environ | variables(variant), timeout=TIMEOUT, text=True,
                          stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE)
    seconds = time.perf_counter() - start
    check(done.returncode == 0 and "LD_PRELOAD" not in done.stderr, f"{command[0]} under {variant}: {done.stderr}")
    return done.stdout, seconds


def read_line(process):
    check(select.select([process.stdout], [], [], TIMEOUT)[0], f"no answer from {process.args}")
    line = process.stdout.readline()
    check(line, f"{process.args} ended")
    return line


def await_listener(pid, port):
    deadline = time.monotonic() + TIMEOUT
    while not listens(pid, port):
        check(time.monotonic() < deadline, f"nothing listens on port {port}")
        time.sleep(0.01)


def listens(pid, port):
    # Listeners come first in this table, which can go on with thousands of closed connections.
    with open(f"/proc/{pid}/net/tcp") as table:
        return any(f":{port:04X} 00000000:0000 0A" in line for line in itertools.islice(table, 100))


@functools.lru_cache(maxsize=8)
def lines(count):
    """Numbered lines of 64 bytes, so that one which is lost, doubled or moved shows."""
    return b"".join(b"%063d\n" % number for number in range(count))


@dataclasses.dataclass
class Server:
    port: int
    process: subprocess.Popen


class Bench:
    """One row on one link. What it starts ends with `stack`."""

    def __init__(self, link, variants, stack):
        self.host = "127.0.0.1" if link == "loopback" else "198.18.0.2"
        self.far_shell = ["sh", "-c"] if link == "loopback" else ["ssh", "lab"]
        self.variants = variants
        self.stack = stack

    def start(self, variant, command):
        """Starts a process at the client's end."""
        process = subprocess.Popen(words_of(command), env=os.environ | variables(variant), bufsize=0,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def server(self, command_for_port, variant="plain", stop=signal.SIGTERM):
        """Starts a server at the far end, and waits until it listens."""
        port = next(PORTS)
        command = shlex.join(words_of(["taskset", "-c", CORES[-1], *under(variant), *command_for_port(port)]))
        script = f"cd {shlex.quote(os.getcwd())}; ulimit -n 4096; echo $$; exec {command}"
        process = self.start("plain", [*self.far_shell, script])
        pid = int(read_line(process))  # both ends of the lab see the same processes

        def end():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, stop)
            process.wait(TIMEOUT)

        self.stack.callback(end)
        await_listener(pid, port)
        return Server(port, process)

    def ports(self, command_for_port, **options):
        """Starts a server under each variant."""
        return {variant: self.server(command_for_port, variant, **options).port for variant in self.variants}

    def peer(self, *mode):
        """Starts peer.py, with no library."""
        return self.server(lambda port: [*PYTHON, HERE / "peer.py", port, *mode])

    def workers(self, command):
        """Starts a client under each variant, so that no run includes an interpreter's start.

        For each count on its input, the client does that much work on a new connection and prints its seconds.
        """
        processes = {variant: self.start(variant, command(variant)) for variant in self.variants}

        def run(variant, count):
            processes[variant].stdin.write(b"%d\n" % count)
            return count / float(read_line(processes[variant]))

        return run

    def into_sink(self, sender_for_port, is_right=lambda data, count: data == lines(count)):
        """For clients that only send. The sink times them, from the connection to the end of the data."""
        sink = self.peer("sink")
        send = sender_for_port(sink.port)

        def run(variant, count):
            send(variant, count)
            seconds = float(read_line(sink.process))
            check(is_right(Path("received").read_bytes(), count))
            return count / seconds

        return run
