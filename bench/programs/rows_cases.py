"""Small programs that are hard for the library, from cases.cpp and client.py. Their peers have no library."""
import re
from pathlib import Path

from bench import HERE, PORTS, PYTHON, ROWS, TIMEOUT, Row, await_listener, check, execute, under


def add(table, rounds, name, about, start, *arguments, **options):
    ROWS.append(Row(name, about, lambda bench: start(bench, *arguments), table, {"loopback": rounds}, **options))


def timed(port, *words):
    return lambda variant, count: count / float(execute(variant, ["./cases", port, count, *words])[0])


def with_peer(bench, mode, *words):
    return timed(bench.peer(*mode).port, *words)


def with_sink(bench, case):
    return bench.into_sink(lambda port: timed(port, case))


def spawn(bench, how):
    return bench.workers(lambda _: [*PYTHON, HERE / "client.py", how, bench.host, 0])


def calls_per_connection(trace):
    """The difference between two runs leaves out what a process does once."""
    def total(variant, count):
        trace(["strace", "-f", "-c", "-U", "calls", "-o", "calls", *under(variant), "./cases"], count)
        return int(re.search(r"(\d+) total", Path("calls").read_text())[1])

    return lambda variant: (total(variant, 300) - total(variant, 100)) / 200


def short_client(bench, nagle):
    port = bench.peer("echo", 64).port
    return calls_per_connection(lambda command, count: execute("plain", [*command, port, count, "connect", nagle, 1, 1]))


def short_server(bench, nagle):
    def trace(command, count):
        port = next(PORTS)
        server = bench.start("plain", [*command, port, count, "accept", nagle])
        await_listener(server.pid, port)
        execute("plain", ["./cases", port, count, "connect", nagle, 1, 1])
        check(server.wait(TIMEOUT) == 0, "the server failed")

    return calls_per_connection(trace)


add("cases", 15, "killed-writer", "requests on a socket whose other writer was killed",
    with_peer, ["marks"], "killed-writer")
for reader in ("thread", "stdio"):
    add("cases", 31, f"pipeline-{reader}", f"16 writes with TCP_NODELAY, then a wait that no hook sees: {reader}",
        with_peer, ["echo", 1024], "exchange", 16, "nodelay", reader)
add("cases", 31, "stdio-writes", "a stream of lines through fputs and fflush", with_sink, "stdio-writes", least=100)
add("cases", 31, "masked-thread", "a stream of lines from a thread that blocks a signal",
    with_sink, "masked-thread", least=100)
add("cases", 21, "burst-then-getc", "getc and putc on files, after a burst of small writes", with_peer, ["marks"],
    "burst-then-getc", least=100_000)

for how in ("vfork", "fork"):
    add("spawn", 15, f"spawn-{how}", f"Python starts a child by {how}, with 10,000 sockets open", spawn, how)

for reader in ("read", "header", "poll", "epoll", "stdio", "thread"):
    add("stalls", 9, f"peer-nagle-{reader}", f"the peer answers in two writes with Nagle on; read by: {reader}",
        with_peer, ["split", 64], "exchange", 1, "nagle", reader, least=5, reference="interactive")
for reader in ("read", "epoll", "stdio", "thread"):
    add("stalls", 9, f"own-nagle-{reader}", f"write, write, read with Nagle on; read by: {reader}",
        with_peer, ["echo", 128], "exchange", 2, "nagle", reader, least=5, reference="interactive")
add("stalls", 9, "own-nagle-between", "write, read what has come, write, read, as in a TLS handshake",
    with_peer, ["marks"], "read-between", least=5, reference="interactive")
add("stalls", 9, "own-nagle-brief", "connections that each carry three requests of two writes",
    with_peer, ["echo", 128], "connect", "nagle", 3, 2, least=5, reference="interactive")
add("stalls", 9, "peer-nagle-brief", "connections that each carry three answers of two writes",
    with_peer, ["split", 64], "connect", "nagle", 3, 1, least=5, reference="interactive")

for end, start in (("client", short_client), ("server", short_server)):
    add("calls", 1, f"calls-{end}", f"a {end}'s connection for one request", start, "nagle")
    add("calls", 1, f"calls-{end}-nodelay", "the same with TCP_NODELAY", start, "nodelay")
