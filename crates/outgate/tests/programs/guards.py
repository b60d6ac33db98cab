"""Tries, from inside a sandbox, the calls that it should refuse. Prints `name=outcome` for each one named."""

import ctypes
import errno
import fcntl
import mmap
import os
import resource
import socket
import sys
import termios
import threading
from collections.abc import Callable

LIBC = ctypes.CDLL(None, use_errno=True)
MARK = 0x600D


def marked_call(numbers: str) -> None:
    """Makes a system call whose last argument is the mark that `restrict.py marked-calls` stops."""
    arguments = [*map(int, numbers.split(",")), 0, 0, 0, 0, 0][:6]
    if LIBC.syscall(*map(ctypes.c_long, [*arguments, MARK])) == -1:
        raise OSError(ctypes.get_errno(), "failed")


def getpid_as_i386(_: str) -> None:
    code = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(bytes.fromhex("b814000000 cd80 c3"))  # mov eax, 20; int 0x80; ret
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(code)))()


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


def own_socket_amid_renames(path: str) -> None:
    """A rename anywhere makes the kernel give up a confined lookup of `..`."""
    server, done = socket.create_server(path, family=socket.AF_UNIX), threading.Event()

    def rename() -> None:
        os.mkdir("/tmp/a")
        for _ in range(1_000_000):
            if done.is_set():
                return
            os.rename("/tmp/a", "/tmp/b")
            os.rename("/tmp/b", "/tmp/a")

    threading.Thread(target=rename).start()
    try:
        for _ in range(500):
            unix_stream("/tmp/.." * 12 + path)
            server.accept()
    finally:
        done.set()


def open_setuid(path: str) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o4755))


CALLS: dict[str, Callable[[str], object]] = {
    "call": marked_call,
    "i386": getpid_as_i386,
    "signal": lambda pid: os.kill(int(pid), 0),
    "read": lambda path: os.close(os.open(path, os.O_RDONLY)),
    "type": lambda _: fcntl.ioctl(0, termios.TIOCSTI, b"x"),
    "udp": lambda ip: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", (ip, 80)),
    "fast_open": lambda ip: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, (ip, 80)),
    "unix": unix_stream,
    "datagram": unix_datagram,
    "own": own_socket,
    "renames": own_socket_amid_renames,
    "to_abstract": lambda name: unix_stream("\0" + name),
    "netlink": lambda port: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW).connect((int(port), 0)),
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
