"""Both ends of loopback connections, for the supervisor's tests. Run it with `env -u LD_PRELOAD` to be out of reach."""
import ctypes
import os
import socket
import time

ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)  # PR_SET_PTRACER_ANY, for machines with Yama

TOS = (socket.IPPROTO_IP, socket.IP_TOS)
NODELAY = (socket.IPPROTO_TCP, socket.TCP_NODELAY)
listener = socket.create_server(("127.0.0.1", 0), backlog=512)


def pair():
    """A client and the socket that its server accepted."""
    client = socket.create_connection(listener.getsockname())
    return client, listener.accept()[0]


def wait_until(condition, seconds=20):
    end = time.monotonic() + seconds
    while not condition() and time.monotonic() < end:
        time.sleep(0.001)
    return condition()


def becomes(connection, option, value, seconds=20):
    return wait_until(lambda: connection.getsockopt(*option) == value, seconds)


def wait_for_file(name):
    assert wait_until(lambda: os.path.exists(name)), name


def touch(name):
    open(name, "w").close()


def held(connection, level, name, size=4):
    """An option as the kernel has it, past the library: that sees no getsockopt through syscall()."""
    libc, room, length = ctypes.CDLL(None), ctypes.create_string_buffer(size), ctypes.c_uint(size)
    number = {"x86_64": 55, "aarch64": 209}[os.uname().machine]
    assert libc.syscall(number, connection.fileno(), level, name, room, ctypes.byref(length)) == 0
    return int.from_bytes(room.raw, "little", signed=True) if size <= 8 else room.value.decode()
