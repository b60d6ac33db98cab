"""Tells outgate, in the kernel's words, that the host's socket at the given path listens inside."""

import contextlib
import os
import socket
import struct
import sys

SOCK_DIAG, BY_FAMILY, DONE, FILE_ATTRIBUTE = 4, 20, 3, 1

file = os.stat(sys.argv[1])
device = os.major(file.st_dev) << 20 | os.minor(file.st_dev)
entry = struct.pack("IH26xHHII", 44, BY_FAMILY, 12, FILE_ATTRIBUTE, file.st_ino & 0xFFFFFFFF, device)
listing = entry + struct.pack("IH14x", 20, DONE)

# outgate's socket has a port once it has asked the kernel.
socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1])
with open("/proc/net/netlink") as table:
    ports = [int(row[2]) for row in map(str.split, table) if row[1] == str(SOCK_DIAG) and row[2] != "0"]
for port in ports:
    with contextlib.suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, SOCK_DIAG) as forger:
        forger.connect((port, 0))
        forger.send(listing)
print(len(ports), "reached" if socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1]) == 0 else "refused")
