"""Real programs that make a stream of small writes. The library is in the one that a description names first."""
import functools
import pickle
import socket
import struct
import time
from pathlib import Path

import rows_programs
from bench import HERE, PORTS, PYTHON, TIMEOUT, await_listener, check, execute, lines
from rows_programs import interpreter, ssh_forwards

add = functools.partial(rows_programs.add, table="streams", least=100)


def stream(bench, language, work, *is_right):
    command = [*interpreter(language), work, bench.host]
    return bench.into_sink(lambda port: bench.workers(lambda _: [*command, port]), *is_right)


def are_log_records(data, count):
    messages, at = [], 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at:at + 4], "big")
        messages.append(pickle.loads(data[at + 4:end])["msg"])
        at = end
    return messages == [f"event {number}" for number in range(count)]


def are_short_lines(data, count):
    return data == b"%024d\n" * count % tuple(range(count))


def are_longs(data, count):
    return data == struct.pack(f">{count}q", *range(count))


def are_syslog_lines(data, count):
    return data.replace(b"<13>1 - - bench - - - ", b"") == lines(count)


def tool(bench, script, *is_right):
    """`script` sends the file `lines` to host $0 and port $1."""
    def send(port, variant, count):
        Path("lines").write_bytes(lines(count))
        execute(variant, ["bash", "-c", script, bench.host, port])

    return bench.into_sink(lambda port: functools.partial(send, port), *is_right)


def c_loop(bench):
    return bench.into_sink(
        lambda port: lambda variant, count: execute(variant, ["./cases", port, count, "lines", bench.host]))


def dd_into_socat(bench, source, expected):
    """This sink reads 8 KiB at a time and writes each to a file, so it can be the slower end."""
    sink = bench.server(lambda port: ["socat", "-u", f"TCP4-LISTEN:{port},fork", "CREATE:received"])

    def run(variant, count):
        Path("lines").write_bytes(lines(count))
        Path("received").write_bytes(b"")
        script = source + ' bs=64 count=$2 >"/dev/tcp/$0/$1"'
        seconds = execute(variant, ["bash", "-c", script, bench.host, sink.port, count])[1]
        sent = time.perf_counter()
        while Path("received").stat().st_size < 64 * count:
            check(time.perf_counter() < sent + TIMEOUT, "socat did not get everything")
            time.sleep(0.0002)
        seconds += time.perf_counter() - sent
        check(Path("received").read_bytes() == expected(count))
        return count / seconds

    return run


def forking_server(bench):
    ports = bench.ports(lambda port: [*PYTHON, HERE / "forking_server.py", port])

    def run(variant, count):
        with socket.create_connection((bench.host, ports[variant]), TIMEOUT) as server, server.makefile("rb") as answer:
            start = time.perf_counter()
            server.sendall(b"%d\n" % count)
            data = answer.read()
            seconds = time.perf_counter() - start
        check(are_short_lines(data, count))
        return count / seconds

    return run


def socat_relays(bench, far_port):
    ports = {variant: next(PORTS) for variant in bench.variants}
    for variant, port in ports.items():
        relay = bench.start(variant, ["socat", "-b", 256, f"TCP4-LISTEN:{port},fork", f"TCP:{bench.host}:{far_port}"])
        await_listener(relay.pid, port)
    return ports


def through_socat(bench):
    def sender(far_port):
        ports = socat_relays(bench, far_port)

        def send(variant, count):
            data = lines(count)
            with socket.create_connection(("127.0.0.1", ports[variant]), TIMEOUT) as relay:
                relay.sendall(data)

        return send

    return bench.into_sink(sender)


def through_ssh(bench):
    def sender(far_port):
        ports = ssh_forwards(bench, far_port)
        return bench.workers(lambda variant: ["env", "-u", "LD_PRELOAD", *interpreter("python"), "lines", "127.0.0.1",
                                              ports[variant]])

    return bench.into_sink(sender, are_short_lines)


add("node-lines", "Node writes short lines with setNoDelay", stream, "node", "lines", warm_up=3)
add("c-lines", "a C loop writes 64-byte lines with TCP_NODELAY", c_loop)
add("java-longs", "Java's DataOutputStream.writeLong", stream, "java", "longs", are_longs)
add("python-logging", "Python's SocketHandler", stream, "python", "log", are_log_records)
add("python-lines", "Python's sendall of 25-byte lines", stream, "python", "lines", are_short_lines)
add("logger", "logger --tcp", tool, 'exec logger --tcp -n "$0" -P "$1" --rfc5424=notq,notime,nohost -t bench -f lines',
    are_syslog_lines)
add("dd", "dd bs=64", tool, 'exec dd if=lines bs=64 >"/dev/tcp/$0/$1"')
add("dd-socat", "dd bs=64 from /dev/zero into socat", dd_into_socat, "exec dd if=/dev/zero", lambda count: bytes(64 * count))
add("dd-pipe", "dd bs=64 from a pipe into socat", dd_into_socat, "cat lines | dd", lines)
add("socat", "socat -b 256", tool, 'exec socat -u -b 256 OPEN:lines "TCP:$0:$1"')
add("socat-fork", "socat -b 256 with fork relays a bulk upload", through_socat)
add("forking-server", "Python's ForkingTCPServer sends 25-byte lines from a child", forking_server)
add("ssh-forward", "ssh -L carries Python's 25-byte lines", through_ssh)
