"""Python's clients. For each count on stdin, it does that much work and prints the seconds.

usage: client.py WORK HOST PORT
"""
import functools
import http.client
import logging.handlers
import os
import socket
import subprocess
import sys
import time

work, address = sys.argv[1], (sys.argv[2], int(sys.argv[3]))


def check(got, expected):
    if got != expected:
        sys.exit(f"client.py {work}: got {got!r}, not {expected!r}")


def connect_without_nagle():
    server = socket.create_connection(address)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server


def post(count):
    server = http.client.HTTPConnection(*address)
    for number in range(count):
        body = b"%0500d" % number
        server.request("POST", "/", body)
        check(server.getresponse().read(), body)
    server.close()


def log(count):
    logger = logging.Logger("bench")
    logger.addHandler(logging.handlers.SocketHandler(*address))
    for number in range(count):
        logger.info("event %d", number)
    logger.handlers[0].close()


def lines(count):
    with socket.create_connection(address) as server:
        for number in range(count):
            server.sendall(b"%024d\n" % number)


def redis(count):
    with connect_without_nagle() as server, server.makefile("rb") as replies:
        for number in range(count):
            for _ in range(16):
                server.sendall(b"ECHO %08d\r\n" % number)
            check(replies.read(16 * 14), b"$8\r\n%08d\r\n" % number * 16)


def memcached(count):
    with connect_without_nagle() as server, server.makefile("rb") as replies:
        for number in range(count):
            value = b"%0500d\r\n" % number
            server.sendall(b"set key 0 0 500\r\n")
            server.sendall(value)
            check(replies.readline(), b"STORED\r\n")
            server.sendall(b"get key\r\n")
            expected = b"VALUE key 0 500\r\n" + value + b"END\r\n"
            check(replies.read(len(expected)), expected)


@functools.cache
def many_sockets():
    listener = socket.create_server(("127.0.0.1", 0))
    return [(socket.create_connection(listener.getsockname()), listener.accept()[0]) for _ in range(5000)]


def vfork(count):
    for _ in range(count):
        subprocess.run(["/bin/true"], check=True)  # which uses vfork from Python 3.10 on


def fork(count):
    for _ in range(count):
        check(os.spawnv(os.P_WAIT, "/bin/true", ["true"]), 0)


perform = {function.__name__: function for function in (post, log, lines, redis, memcached, vfork, fork)}[work]
if perform in (vfork, fork):
    many_sockets()
for line in sys.stdin:
    start = time.perf_counter()
    perform(int(line))
    print(time.perf_counter() - start, flush=True)
