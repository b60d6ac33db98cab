"""Asks the configured name server one question, TYPE NAME, and prints each answer on a line."""

import socket
import struct
import sys
from pathlib import Path

TYPES = {"A": 1, "TXT": 16, "SRV": 33}


def read_name(message: bytes, at: int) -> tuple[str, int]:
    """Returns the name that starts at an offset, and the offset after it."""
    length = message[at]
    if length == 0:
        return "", at + 1
    if length >= 0xC0:
        return read_name(message, (length & 0x3F) << 8 | message[at + 1])[0], at + 2
    rest, end = read_name(message, at + 1 + length)
    return f"{message[at + 1 : at + 1 + length].decode()}.{rest}", end


def describe(kind: str, message: bytes, at: int) -> str:
    if kind == "A":
        return socket.inet_ntoa(message[at : at + 4])
    if kind == "TXT":
        return message[at + 1 : at + 1 + message[at]].decode()
    (port,) = struct.unpack_from("!H", message, at + 4)
    return f"{port} {read_name(message, at + 6)[0]}"


def main() -> None:
    kind, name = sys.argv[1:]
    settings = Path("/etc/resolv.conf").read_text().splitlines()
    server = next(line.split()[1] for line in settings if line.startswith("nameserver"))
    labels = b"".join(bytes([len(label)]) + label.encode() for label in [*name.split("."), ""])
    query = struct.pack("!6H", 7, 0x0100, 1, 0, 0, 0) + labels + struct.pack("!2H", TYPES[kind], 1)
    with socket.socket(type=socket.SOCK_DGRAM) as connection:
        connection.settimeout(20)
        connection.sendto(query, (server, 53))
        reply = connection.recv(4096)
    at = len(query)
    for _ in range(struct.unpack_from("!H", reply, 6)[0]):
        at = read_name(reply, at)[1] + 10
        print(describe(kind, reply, at))
        at += struct.unpack_from("!H", reply, at - 2)[0]


main()
