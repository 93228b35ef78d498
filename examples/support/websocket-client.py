#!/usr/bin/python3
"""Carries each connection to 127.0.0.1:PORT through a WebSocket (RFC 6455) to websockify on 127.0.0.1:SERVER_PORT.

usage: websocket-client.py PORT SERVER_PORT [CERTIFICATE]     With a certificate to trust, it speaks TLS.
"""
import asyncio
import base64
import os
import ssl
import struct
import sys

BINARY, CLOSE, FINAL, MASKED = 0x2, 0x8, 0x80, 0x80


def frame(payload):
    size, key = len(payload), os.urandom(4)
    length = struct.pack("!B", MASKED | size) if size < 126 else struct.pack("!BH", MASKED | 126, size)
    mask = (key * (size // 4 + 1))[:size]
    masked = (int.from_bytes(payload, "little") ^ int.from_bytes(mask, "little")).to_bytes(size, "little")
    return bytes([FINAL | BINARY]) + length + key + masked


async def wrap(plain, socket):
    while payload := await plain.read(0xFFFF):
        socket.write(frame(payload))
        await socket.drain()


async def unwrap(socket, plain):
    while True:
        kind, size = await socket.readexactly(2)
        if size >= 126:
            size = int.from_bytes(await socket.readexactly(2 if size == 126 else 8), "big")
        if kind & 0xF == CLOSE:
            return
        plain.write(await socket.readexactly(size))
        await plain.drain()


async def main(port, server_port, certificate=None):
    tls = ssl.create_default_context(cafile=certificate) if certificate else None

    async def carry(plain_in, plain_out):
        socket_in, socket_out = await asyncio.open_connection("localhost", server_port, ssl=tls, limit=1 << 20)
        socket_out.write(
            b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " + base64.b64encode(os.urandom(16)) + b"\r\n\r\n"
        )
        await socket_in.readuntil(b"\r\n\r\n")
        both = [asyncio.create_task(wrap(plain_in, socket_out)), asyncio.create_task(unwrap(socket_in, plain_out))]
        await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        socket_out.close()
        plain_out.close()
        await asyncio.gather(*both, return_exceptions=True)

    await (await asyncio.start_server(carry, "127.0.0.1", port)).serve_forever()


if len(sys.argv) not in (3, 4):
    sys.exit(__doc__)
asyncio.run(main(*sys.argv[1:]))
