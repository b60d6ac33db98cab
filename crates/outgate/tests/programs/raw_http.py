"""raw_http.py HOST PORT SERVER_NAME FILE...: sends each file's bytes on a connection of its own.

For each it prints a line with all that came back before the close, as JSON. A SERVER_NAME of - means no TLS.
"""

import json
import socket
import ssl
import sys
from pathlib import Path


def main() -> None:
    host, port, server_name, *files = sys.argv[1:]
    for file in files:
        connection = socket.create_connection((host, int(port)))
        if server_name != "-":
            connection = ssl.create_default_context().wrap_socket(connection, server_hostname=server_name)
        with connection:
            connection.sendall(Path(file).read_bytes())
            print(json.dumps(connection.makefile("rb").read().decode("latin-1")))


main()
