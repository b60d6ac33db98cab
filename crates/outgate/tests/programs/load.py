"""load.py MODE HOST PORT COUNT: makes connections to an echo server, and prints how many worked.

hold   keeps them all open until a line arrives, then says how many still work
churn  makes them one after another
storm  does that with another name below HOST each time
leave  begins those of a storm, and waits for none
burst  makes them all at once

It goes through the proxy in $http_proxy, if there is one.
"""

import os
import resource
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

mode, host, port, count = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
proxy = os.environ["http_proxy"].split(":") if "http_proxy" in os.environ else None
_, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


def echoes(connection: socket.socket) -> bool:
    try:
        connection.sendall(b"\0ping")
        return connection.recv(5) == b"\0ping"
    except OSError:
        return False


def begin(name: str) -> socket.socket:
    """Asks for a connection, and does not wait for it."""
    connection = socket.socket()
    if proxy:
        connection.connect((proxy[0], int(proxy[1])))
        connection.sendall(f"CONNECT {name}:{port} HTTP/1.1\r\n\r\n".encode())
    else:
        connection.setblocking(False)
        connection.connect_ex((name, port))
    return connection


def connect(name: str) -> socket.socket:
    if not proxy:
        return socket.create_connection((name, port))
    connection = begin(name)
    if not connection.recv(4096).startswith(b"HTTP/1.1 200"):
        raise ConnectionRefusedError
    return connection


def dial(name: str) -> socket.socket | None:
    try:
        connection = connect(name)
    except OSError:
        return None
    return connection if echoes(connection) else None


def works(number: int) -> bool:
    return dial(f"n{number}.{host}" if mode == "storm" else host) is not None


if mode == "hold":
    held = [connection for _ in range(count) if (connection := dial(host))]
    print(len(held), flush=True)
    input()
    print(sum(map(echoes, held)))
elif mode == "leave":
    print(len([begin(f"n{number}.{host}") for number in range(count)]))
elif mode == "burst":
    print(sum(ThreadPoolExecutor(count).map(works, range(count))))
else:
    print(sum(map(works, range(count))))
