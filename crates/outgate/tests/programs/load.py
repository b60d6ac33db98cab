"""load.py MODE HOST PORT COUNT: makes connections to an echo server, and prints how many worked.

hold   keeps them all open until a line arrives, then says how many still work
churn  makes them one after another
storm  does that with another name below HOST each time
burst  makes them all at once
"""

import resource
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

mode, host, port, count = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
_, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


def echoes(connection: socket.socket) -> bool:
    try:
        connection.sendall(b"\0ping")
        return connection.recv(5) == b"\0ping"
    except OSError:
        return False


def dial(name: str) -> socket.socket | None:
    try:
        connection = socket.create_connection((name, port))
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
elif mode == "burst":
    print(sum(ThreadPoolExecutor(count).map(works, range(count))))
else:
    print(sum(map(works, range(count))))
