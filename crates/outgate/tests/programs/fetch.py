"""Fetches http://HOST/ over a plain socket and prints the body.

With --public-only it first looks the name up and refuses answers that seem internal, as some agents do.
"""

import ipaddress
import socket
import sys

BENCHMARKING = ipaddress.ip_network("198.18.0.0/15")


def refuse_internal(host: str) -> None:
    for *_, endpoint in socket.getaddrinfo(host, 80, type=socket.SOCK_STREAM):
        address = ipaddress.ip_address(endpoint[0])
        if not address.is_global or address.is_reserved or address.is_multicast or address in BENCHMARKING:
            sys.exit(f"{host} looks internal: {address}")


def main() -> None:
    host = sys.argv[1]
    if "--public-only" in sys.argv:
        refuse_internal(host)
    with socket.create_connection((host, 80)) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n".encode())
        response = connection.makefile("rb").read()
    print(response.partition(b"\r\n\r\n")[2].decode(), end="")


main()
