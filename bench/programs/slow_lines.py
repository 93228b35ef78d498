"""Writes 3,000 lines of 40 bytes, one a millisecond: to port 7000 of HOST with TCP_NODELAY, or else to stdout.

usage: slow_lines.py [HOST]
"""
import os
import socket
import sys
import time

peer = socket.create_connection((sys.argv[1], 7000)) if sys.argv[1:] else None
if peer:
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
for number in range(3000):
    os.write(peer.fileno() if peer else 1, b"%039d\n" % number)
    time.sleep(0.001)
if peer:
    peer.shutdown(socket.SHUT_WR)
    peer.recv(1)
