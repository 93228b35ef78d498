#!/usr/bin/env python3
"""Endless transfers whose receiver records what it got, for the tests and benchmarks of rates.

usage: stream.py serve
       stream.py up|down NAME SECONDS [CONNECTIONS]

The second form connects to the first on the host `lab`. The receiver adds a line to the file NAME up to twenty times a
second: the calendar time, the connection's number, and the bytes since its last line. With the variable START, a
calendar time, the transfer waits until then.
"""
import os
import socket
import struct
import sys
import threading
import time

PORT = 9100
HEADER = 64


def send(peer):
    block = bytes(65536)
    while True:
        peer.sendall(block)


def receive(peer, name, number):
    space, count, last = bytearray(1 << 20), 0, time.time()
    with open(name, "a", buffering=1) as record:
        while size := peer.recv_into(space):
            count += size
            if time.time() - last >= 0.05:
                last = time.time()
                record.write(f"{last:.3f} {number} {count}\n")
                count = 0


def play(peer, receives, name, number):
    try:
        receive(peer, name, number) if receives else send(peer)
    except ConnectionError:
        pass


def answer(peer):
    with peer:
        direction, name, number = peer.recv(HEADER, socket.MSG_WAITALL).decode().split()
        play(peer, direction == "up", name, number)


def call(direction, name, number):
    peer = socket.create_connection(("lab", PORT))
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # so that it leaves the link at once
    peer.sendall(f"{direction} {name} {number}".ljust(HEADER).encode())
    play(peer, direction == "down", name, number)


def start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


if sys.argv[1] == "serve":
    listener = socket.create_server(("", PORT))
    while True:
        start(answer, listener.accept()[0])
time.sleep(max(float(os.environ.get("START", 0)) - time.time(), 0))
threads = [start(call, sys.argv[1], sys.argv[2], number) for number in range(int((sys.argv[4:] or [1])[0]))]
time.sleep(float(sys.argv[3]))
sys.exit(0 if all(thread.is_alive() for thread in threads) else "a connection failed")
