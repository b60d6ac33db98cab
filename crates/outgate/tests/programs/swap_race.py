"""Calls connect on a descriptor and an address that another thread keeps changing to a Unix socket's."""

import ctypes
import os
import socket
import sys
import threading

LIBC = ctypes.CDLL(None, use_errno=True)
TO_UNIX = socket.AF_UNIX.to_bytes(2, sys.byteorder) + sys.argv[1].encode()
TO_LOOPBACK = socket.AF_INET.to_bytes(2, sys.byteorder) + bytes([0, 9, 127, 0, 0, 1])
SHARED = 100

address = ctypes.create_string_buffer(110)
unix, udp = socket.socket(socket.AF_UNIX), socket.socket(type=socket.SOCK_DGRAM)
done = threading.Event()


def swap() -> None:
    while not done.is_set():
        for descriptor, target in ((unix, TO_UNIX), (udp, TO_LOOPBACK)):
            ctypes.memmove(address, target, len(target))
            os.dup2(descriptor.fileno(), SHARED)


swapper = threading.Thread(target=swap)
swapper.start()
for _ in range(2000):
    LIBC.connect(SHARED, address, 110)
done.set()
swapper.join()
print("finished")
