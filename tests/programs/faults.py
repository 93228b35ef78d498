#!/usr/bin/env python3
"""The other side of the faults that backlog, idle_timeout, family and udp_rcvbuf cure. faults.sh sets them up.

usage: faults.py crowd PORT COUNT   so many HTTP clients at once; prints the slowest one's seconds
       faults.py stall PORT FILE    serves FILE over HTTP, but goes silent half way through the first answer
       faults.py resolver LOG       a name server on 127.0.0.1 that never answers for IPv6; logs each question's type
       faults.py video PORT         sends 3 s of UDP at 20 Mbit/s to this machine; prints the bytes
"""
import http.server
import socket
import sys
import threading
import time


def crowd(port, count):
    start, times = threading.Barrier(int(count)), []

    def fetch():
        start.wait()
        begun = time.monotonic()
        try:
            with socket.create_connection(("127.0.0.1", int(port)), timeout=20) as server:
                server.sendall(b"GET / HTTP/1.0\r\n\r\n")
                while server.recv(65536):
                    pass
        except OSError:
            times.append(20)
        times.append(time.monotonic() - begun)

    clients = [threading.Thread(target=fetch, daemon=True) for _ in range(int(count))]
    for client in clients:
        client.start()
    for client in clients:
        client.join()
    print(f"{max(times):.2f}")


def stall(port, path):
    with open(path, "rb") as file:
        data = file.read()
    first_turn = threading.Lock()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:].split("-")[0])
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(data) - start)
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
            self.end_headers()
            return data[start:]

        def do_GET(self):
            rest = self.do_HEAD()
            if first_turn.acquire(blocking=False):
                self.wfile.write(rest[:len(rest) // 2])
                threading.Event().wait()
            self.wfile.write(rest)

        def log_message(self, *unused):
            pass

    http.server.ThreadingHTTPServer(("", int(port)), Handler).serve_forever()


def resolver(log):
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("127.0.0.1", 53))
    while True:
        query, client = server.recvfrom(512)
        end = query.index(0, 12) + 5
        is_ipv4 = query[end - 3] == 1
        with open(log, "a") as questions:
            print("A" if is_ipv4 else "AAAA", file=questions)
        if is_ipv4:
            header = query[:2] + bytes.fromhex("8180 0001 0001 0000 0000")
            server.sendto(header + query[12:end] + bytes.fromhex("c00c 0001 0001 00000000 0004 7f000001"), client)


def video(port):
    size, count, start = 1316, 5700, time.monotonic()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for number in range(count):
            time.sleep(max(0, start + 3 * number / count - time.monotonic()))
            sender.sendto(bytes(size), ("127.0.0.1", int(port)))
    print(size * count)


{"crowd": crowd, "stall": stall, "resolver": resolver, "video": video}[sys.argv[1]](*sys.argv[2:])
