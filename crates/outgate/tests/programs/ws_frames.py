"""WebSocket frames of under 64 KiB."""

import os
import struct
from collections.abc import Callable
from itertools import cycle

CONTINUATION, TEXT, CLOSE, FINAL = 0, 1, 8, 0x80


def masked(payload: bytes, key: bytes) -> bytes:
    return bytes(byte ^ mask for byte, mask in zip(payload, cycle(key or b"\0")))


def frame(first: int, payload: bytes, is_client: bool = False) -> bytes:
    key, flag = (os.urandom(4), 0x80) if is_client else (b"", 0)
    size = len(payload)
    length = bytes([flag | size]) if size < 126 else struct.pack("!BH", flag | 126, size)
    return bytes([first]) + length + key + masked(payload, key)


def read_message(read: Callable[[int], bytes]) -> tuple[int, bytes]:
    """The opcode and the whole payload. The end of the stream counts as a close."""
    opcode, message = 0, b""
    while start := read(2):
        size = start[1] & 0x7F
        if size == 126:
            size = int.from_bytes(read(2), "big")
        key = read(4) if start[1] & 0x80 else b""
        opcode, message = opcode or start[0] & 0x0F, message + masked(read(size), key)
        if start[0] & FINAL:
            return opcode, message
    return CLOSE, b""
