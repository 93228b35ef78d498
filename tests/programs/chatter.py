#!/usr/bin/env python3
"""Connections over loopback that are never busy, for the benchmark of what they cost.

usage: chatter.py serve                prints its port, and echoes
       chatter.py idle PORT SECONDS    900 connections, each with a small request every second
       chatter.py brief PORT COUNT     connections in a row, each with one small request
"""
import selectors
import socket
import struct
import sys
import time

IDLE_CONNECTIONS = 900
ASKING_TOGETHER = 30


def serve():
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(listener.getsockname()[1], flush=True)
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    while True:
        for key, _ in selector.select():
            if key.fileobj is listener:
                selector.register(listener.accept()[0], selectors.EVENT_READ)
            elif not echo(key.fileobj):
                selector.unregister(key.fileobj).fileobj.close()


def echo(peer):
    try:
        return peer.send(peer.recv(4096))
    except ConnectionError:
        return 0


def connect(port):
    peer = socket.socket()
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # so that it leaves no TIME_WAIT
    peer.connect(("127.0.0.1", port))
    return peer


def ask(peers):
    for peer in peers:
        peer.send(bytes(40))
    for peer in peers:
        peer.recv(4096)


def idle(port, seconds):
    peers = [connect(port) for _ in range(IDLE_CONNECTIONS)]
    for first in list(range(0, IDLE_CONNECTIONS, ASKING_TOGETHER)) * seconds:
        ask(peers[first:first + ASKING_TOGETHER])
        time.sleep(ASKING_TOGETHER / IDLE_CONNECTIONS)


def brief(port, count):
    for _ in range(count):
        with connect(port) as peer:
            ask([peer])


{"serve": serve, "idle": idle, "brief": brief}[sys.argv[1]](*map(int, sys.argv[2:]))
