#!/usr/bin/env python3
"""One end of a connection whose limit is known, for the tests and the benchmark of the diagnosis.

usage: flow.py listen|connect ROLE [KEY=NUMBER]...

It listens on port 9000, or connects to that of the host `lab`. Rates are in bytes a second, and times in seconds.

  write    size=, rate=; spin=1 keeps a core busy in place of sleeping
           rival=1 adds a thread that wants the same core
  read     rate=
  ask      sends a request of request= bytes in parts= writes, awaits an answer of answer= bytes, and pauses for pause=
  answer   the other end of that; it pauses before the answer, or with midway=1 after its first part
  silent   does nothing

Any role takes connections=, seconds=, nodelay=, sndbuf=, rcvbuf=, pace= (SO_MAX_PACING_RATE) and clamp=
(TCP_WINDOW_CLAMP).
"""
import hashlib
import os
import socket
import sys
import threading
import time

PORT = 9000
SO_MAX_PACING_RATE = 47
side, role = sys.argv[1:3]
keys = {key: float(value) for key, value in (word.split("=") for word in sys.argv[3:])}


def whole(key, default=0):
    return int(keys.get(key, default))


def keep_to_rate(start, moved):
    due = start + moved / keys.get("rate", float("inf"))
    while whole("spin") and time.monotonic() < due:
        pass
    time.sleep(max(0, due - time.monotonic()))


def compute():
    block = bytes(1 << 20)
    while True:
        hashlib.sha256(block)  # releases the interpreter's lock


def write(peer):
    if whole("rival"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        threading.Thread(target=compute, daemon=True).start()
    block, start, moved = bytes(whole("size", 65536)), time.monotonic(), 0
    while True:
        peer.sendall(block)
        moved += len(block)
        keep_to_rate(start, moved)


def read(peer):
    start, moved = time.monotonic(), 0
    while block := peer.recv(16384 if "rate" in keys else 1 << 20):
        moved += len(block)
        if "clamp" in keys:  # the kernel raises it again as it tunes the buffer
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_WINDOW_CLAMP, whole("clamp"))
        keep_to_rate(start, moved)


def send_message(peer, size):
    for _ in range(whole("parts", 1) - 1):
        peer.sendall(bytes(20))
        size -= 20
        if whole("midway"):
            time.sleep(keys["pause"])
    peer.sendall(bytes(size))


def await_message(peer, size):
    while size > 0:
        block = peer.recv(size)
        if not block:
            raise ConnectionError
        size -= len(block)


def ask(peer):
    while True:
        send_message(peer, whole("request", 100))
        await_message(peer, whole("answer", 100))
        time.sleep(keys.get("pause", 0))


def answer(peer):
    while True:
        await_message(peer, whole("request", 100))
        time.sleep(0 if whole("midway") else keys.get("pause", 0))
        send_message(peer, whole("answer", 100))


def silent(_peer):
    threading.Event().wait()


def new_socket():
    end = socket.socket()
    for key, level, option in (("sndbuf", socket.SOL_SOCKET, socket.SO_SNDBUF),
                               ("rcvbuf", socket.SOL_SOCKET, socket.SO_RCVBUF),
                               ("pace", socket.SOL_SOCKET, SO_MAX_PACING_RATE),
                               ("nodelay", socket.IPPROTO_TCP, socket.TCP_NODELAY)):
        if key in keys:
            end.setsockopt(level, option, whole(key))
    return end


def play(peer):
    with peer:
        try:
            if side == "connect":
                peer.connect(("lab", PORT))
            {"write": write, "read": read, "ask": ask, "answer": answer, "silent": silent}[role](peer)
        except ConnectionError:
            pass


def start(peer):
    threading.Thread(target=play, args=(peer,), daemon=True).start()


if side == "listen":
    listener = new_socket()
    listener.bind(("", PORT))
    listener.listen()
    while True:
        start(listener.accept()[0])
for _ in range(whole("connections", 1)):
    start(new_socket())
time.sleep(keys.get("seconds", 60))
