"""TCP clients and servers that watch closely how a socket behaves: `sockets.py CASE HOST PORT`."""

import ctypes
import errno
import hashlib
import os
import platform
import select
import signal
import socket
import ssl
import struct
import sys
import threading
import time
from pathlib import Path

case, host, port = sys.argv[1], sys.argv[2], int(sys.argv[3])
target = (host, port)


def outcome(code: int) -> str:
    return errno.errorcode.get(code, "ok")


def read_all(connection: socket.socket) -> bytes:
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


def blocking() -> None:
    print(outcome(socket.socket().connect_ex(target)))


def non_blocking() -> None:
    """Prints how the connection turned out within half a second."""
    connection = socket.socket()
    connection.setblocking(False)
    code = connection.connect_ex(target)
    if code == errno.EINPROGRESS and select.select([], [connection], [], 0.5)[1]:
        code = connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    print(outcome(code))


def interrupted() -> None:
    # Python would not act on a signal that came during the lookup until `connect` had returned.
    address = socket.gethostbyname(host)
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("interrupted"))
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    print(outcome(socket.socket().connect_ex((address, port))))


def send_timeout() -> None:
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 200_000))
    print(outcome(connection.connect_ex(target)))


def under_signals() -> None:
    """Connects while restartable signals keep arriving."""
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    for _ in range(300):
        with socket.create_connection(target) as connection:
            connection.sendall(b"x")
            assert connection.recv(1) == b"x"
    signal.setitimer(signal.ITIMER_REAL, 0)
    print("ok")


def restarted() -> None:
    """Repeats each `connect`, as the kernel does after a signal, and then names another address twice."""
    pairs: list[tuple[tuple[str, int] | str, ...]] = [
        (target, (host, port + 1)),
        (("127.0.0.1", 7001), ("127.0.0.1", 7002)),
        ("/tmp/a", "/tmp/b"),
    ]
    for first, other in pairs:
        family = socket.AF_UNIX if isinstance(first, str) else socket.AF_INET
        servers = [socket.create_server(at, family=family) for at in (first, other) if first != target]
        with socket.socket(family) as connection:
            print(*(outcome(connection.connect_ex(at)) for at in (first, first, first, other, other)))
        for server in servers:
            server.close()


def overtaken() -> None:
    """Makes one call several times at once, as when a restarted call catches up with its first try."""
    address, codes = (socket.gethostbyname(host), port), set[int]()
    together = threading.Barrier(8)

    def connect(connection: socket.socket) -> None:
        together.wait()
        codes.add(connection.connect_ex(address))

    for _ in range(20):
        with socket.socket() as connection:
            threads = [threading.Thread(target=connect, args=[connection]) for _ in range(together.parties)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
    print(*map(outcome, codes))


def flipping() -> None:
    """Connects while another process keeps making the socket a blocking one."""
    address = (socket.gethostbyname(host), port)
    for _ in range(100):
        with socket.socket() as connection:
            ready, tell = os.pipe()
            if (flipper := os.fork()) == 0:
                os.write(tell, b"x")
                for _ in range(1_000_000):
                    os.set_blocking(connection.fileno(), True)
                os._exit(0)
            os.read(ready, 1)
            connection.connect(address)
            os.kill(flipper, signal.SIGKILL)
            os.waitpid(flipper, 0)
    print("ok")


def from_threads() -> None:
    replies: list[bytes] = []

    def exchange() -> None:
        with socket.create_connection(target, timeout=10) as connection:
            connection.sendall(b"x")
            replies.append(connection.recv(1))

    threads = [threading.Thread(target=exchange) for _ in range(100)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print(replies.count(b"x"))


def after_main_thread() -> None:
    address = (socket.gethostbyname(host), port)

    def connect() -> None:
        while ") Z " not in Path("/proc/self/stat").read_text():
            time.sleep(0.01)
        print(outcome(socket.socket().connect_ex(address)), flush=True)
        os._exit(0)

    threading.Thread(target=connect).start()
    ctypes.CDLL(None).syscall(60 if platform.machine() == "x86_64" else 93, 0)  # exit, of one thread


def mapped() -> None:
    connection = socket.socket(socket.AF_INET6)
    connection.connect((f"::ffff:{socket.gethostbyname(host)}", port))
    connection.sendall(b"x")
    print(connection.recv(1).decode())


def bulk_echo() -> None:
    """Sends 32 MiB while reading them back, and ends with a half-close."""
    data, connection = os.urandom(32 << 20), socket.create_connection(target)

    def send() -> None:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=send).start()
    print(hashlib.sha256(read_all(connection)).digest() == hashlib.sha256(data).digest())


def send_and_exit() -> None:
    socket.create_connection(target).sendall(bytes(4 << 20))
    os._exit(0)


def until_end() -> None:
    connection = socket.create_connection(target)
    connection.sendall(b"go")
    print(connection.recv(100).decode())
    try:
        print(read_all(connection).decode() or "end")
    except ConnectionResetError:
        print("reset")


def hello() -> None:
    """Sends a TLS hello for the name in the last argument, in two pieces."""
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    try:
        ssl.create_default_context().wrap_bio(incoming, outgoing, server_hostname=sys.argv[4]).do_handshake()
    except ssl.SSLWantReadError:
        exchange_in_pieces(outgoing.read())


def raw() -> None:
    exchange_in_pieces(bytes.fromhex(sys.argv[4]))


def exchange_in_pieces(data: bytes) -> None:
    connection = socket.create_connection(target)
    try:
        connection.sendall(data[:3])
        time.sleep(0.05)
        connection.sendall(data[3:])
        connection.shutdown(socket.SHUT_WR)
        print("echoed" if read_all(connection) == data else "cut")
    except OSError:
        print("cut")


def bad_queries() -> None:
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    header = bytes.fromhex("123401000001000000000000")
    for query in (b"", b"\xff" * 600, header, header + b"\xc0\x0c\0\1\0\1", header + b"\3a\x1b[\0\0\1\0\1"):
        resolver.sendto(query, ("127.0.0.1", 53))
    with socket.create_connection(("127.0.0.1", 53)) as stream:
        stream.sendall(b"\xff\xffshort")
    blocking()


def serve() -> None:
    """Greets whoever connects, until the input ends."""
    server = socket.create_server(target, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    print("listening", flush=True)
    while sys.stdin not in select.select([server, sys.stdin], [], [])[0]:
        with server.accept()[0] as client:
            client.sendall(b"inside")


def own_server() -> None:
    server = socket.create_server(("", port))
    client = socket.create_connection(target)
    server.accept()[0].sendall(b"inside")
    print(client.recv(6).decode())


globals()[case]()
