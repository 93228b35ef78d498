"""The servers that the clients under test talk to, with a thread for each connection.

usage: peer.py PORT sink | http | marks | echo BYTES | split BYTES
"""
import contextlib
import mmap
import re
import socket
import sys
import threading
import time

room = memoryview(mmap.mmap(-1, 1 << 30))  # only the pages that are written take memory


def sink(client):
    """Reads to the end, leaves the data in ./received, and prints how long that took."""
    start, size = time.perf_counter(), 0
    while got := client.recv_into(room[size:]):
        size += got
    seconds = time.perf_counter() - start
    with open("received", "wb") as file:
        file.write(room[:size])
    print(seconds, flush=True)


def http(client):
    """Answers each request with its body, in one write."""
    data = b""
    while more := client.recv(65536):
        data += more
        head, complete, body = data.partition(b"\r\n\r\n")
        if complete and len(body) == int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            data = b""


def marks(client):
    """Answers each question mark, and ignores the rest."""
    while data := client.recv(65536):
        client.sendall(b"!" * data.count(b"?"))


def echo(client, size):
    while request := client.recv(size, socket.MSG_WAITALL):
        client.sendall(request)


def split(client, size):
    """Sends a header and a body in two writes with Nagle's algorithm on, so the body waits for the header's ACK."""
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 0)
    while request := client.recv(size, socket.MSG_WAITALL):
        client.sendall(request[:6])
        client.sendall(request[6:])


def serve(client):
    answer = {function.__name__: function for function in (sink, http, marks, echo, split)}[sys.argv[2]]
    with client, contextlib.suppress(ConnectionError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answer(client, *map(int, sys.argv[3:]))


listener = socket.create_server(("", int(sys.argv[1])))
while True:
    threading.Thread(target=serve, args=listener.accept()[:1]).start()
