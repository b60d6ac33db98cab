"""Tries, from inside a sandbox, the calls that it should refuse. Prints `name=outcome` for each one named."""

import ctypes
import errno
import fcntl
import os
import platform
import socket
import sys
import termios
from collections.abc import Callable

LIBC = ctypes.CDLL(None, use_errno=True)
NEW_USER = 0x10000000
X86 = platform.machine() == "x86_64"


def syscall(*arguments: int) -> None:
    if LIBC.syscall(*map(ctypes.c_long, arguments)) == -1:
        raise OSError(ctypes.get_errno(), "failed")


def unix_stream(path: str) -> None:
    socket.socket(socket.AF_UNIX).connect(path)


def unix_datagram(path: str) -> None:
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"x", path)


def own_socket(path: str) -> None:
    server = socket.socket(socket.AF_UNIX)
    server.bind(path)
    server.listen()
    unix_stream(path)
    credentials = server.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    assert int.from_bytes(credentials[4:8], sys.byteorder) == os.getuid()


def open_setuid(path: str) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o4755))


CALLS: dict[str, Callable[[str], object]] = {
    "unshare": lambda _: syscall(272 if X86 else 97, NEW_USER),
    "clone": lambda _: syscall(56 if X86 else 220, NEW_USER | 17, 0, 0, 0, 0),
    "clone3": lambda _: syscall(435, 0, 0),
    "io_uring": lambda _: syscall(425, 1, 0),
    "keyctl": lambda _: syscall(250 if X86 else 219, 0, -3, 0),
    "vsock": lambda _: socket.socket(socket.AF_VSOCK),
    "packet": lambda _: socket.socket(socket.AF_PACKET, socket.SOCK_RAW),
    "type": lambda _: fcntl.ioctl(0, termios.TIOCSTI, b"x"),
    "udp": lambda ip: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", (ip, 80)),
    "fast_open": lambda ip: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, (ip, 80)),
    "unix": unix_stream,
    "datagram": unix_datagram,
    "own": own_socket,
    "abstract": lambda name: own_socket("\0" + name),
    "setuid": open_setuid,
}

for request in sys.argv[1:]:
    name, _, argument = request.partition(":")
    try:
        CALLS[name](argument)
        print(f"{name}=ok")
    except OSError as error:
        print(f"{name}={errno.errorcode[error.errno or 0]}")
