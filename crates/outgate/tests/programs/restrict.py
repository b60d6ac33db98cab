"""Runs a command on a kernel that seems to lack something: `restrict.py WHAT COMMAND...`."""

import ctypes
import errno
import os
import platform
import struct
import sys

X86 = platform.machine() == "x86_64"
LOAD, IF_EQUAL, IF_SET, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000

Instruction = tuple[int, int, int, int]


def refuse(call: int, error: int) -> list[Instruction]:
    return [(LOAD, 0, 0, 0), (IF_EQUAL, 0, 1, call), (RETURN, 0, 0, FAIL | error)]


def refuse_new_user(call: int) -> list[Instruction]:
    flag = [(LOAD, 0, 0, 16), (IF_SET, 0, 1, 0x10000000), (RETURN, 0, 0, FAIL | errno.EPERM)]
    return [(LOAD, 0, 0, 0), (IF_EQUAL, 0, 3, call), *flag]


FILTERS = {
    "user-namespaces": refuse_new_user(56 if X86 else 220) + refuse_new_user(272 if X86 else 97),
    "capabilities": refuse(165 if X86 else 40, errno.EPERM) + refuse(170 if X86 else 161, errno.EPERM),
    "landlock": refuse(444, errno.ENOSYS),
    "landlock-enforcement": refuse(446, errno.EPERM),
    "seccomp": refuse(317 if X86 else 277, errno.EPERM),
    "ptrace": refuse(438, errno.EPERM),
    # Whatever `guards.py call` gets past a later filter ends here, and not in the kernel.
    "marked-calls": [(LOAD, 0, 0, 56), (IF_EQUAL, 0, 1, 0x600D), (RETURN, 0, 0, FAIL | errno.EDOM)],
}

program = [*FILTERS[sys.argv[1]], (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[2], sys.argv[2:])
