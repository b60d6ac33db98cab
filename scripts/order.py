"""Prints the functions of an unstripped program in the order in which a run of it first enters them.

usage: order.py OUTPUT PROGRAM [ARGUMENT]...

It steps through every instruction, also in threads and forks, until they `exec`. The parts of a name that
vary from build to build become `*`.
"""

import ctypes
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator

TRACEME, SINGLESTEP, DETACH, SETOPTIONS, GETSIGINFO = 0, 9, 17, 0x4200, 0x4202
FOLLOW_FORK_VFORK_CLONE_EXEC = 0x1E
EVENT_EXEC = 4
WAIT_ALL = 0x40000000
# The place of `si_addr` among the words of a `siginfo_t`.
ADDRESS = 2

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


def functions(program: str) -> dict[int, str]:
    listing = subprocess.run(["nm", "--defined-only", program], capture_output=True, text=True, check=True)
    rows = (line.split() for line in listing.stdout.splitlines())
    return {int(address, 16): name for address, kind, name in rows if kind in "tTW"}


def addresses(command: list[str]) -> Iterator[int]:
    """Each instruction that runs, as an offset from where the program is loaded."""
    first = os.fork()
    if first == 0:
        ptrace(TRACEME, 0, None, None)
        os.execv(command[0], command)
    os.waitpid(first, 0)
    ptrace(SETOPTIONS, first, None, FOLLOW_FORK_VFORK_CLONE_EXEC)
    with open(f"/proc/{first}/maps") as maps:
        base = int(maps.read().split("-")[0], 16)
    info = (ctypes.c_ulong * 16)()
    ptrace(SINGLESTEP, first, None, None)
    while True:
        pid, status = os.waitpid(-1, WAIT_ALL)
        if not os.WIFSTOPPED(status):
            if pid == first:
                if status != 0:
                    sys.exit("the traced command failed")
                return
        elif status >> 16 == EVENT_EXEC:
            ptrace(DETACH, pid, None, None)
        elif os.WSTOPSIG(status) in (signal.SIGTRAP, signal.SIGSTOP):
            ptrace(GETSIGINFO, pid, None, info)
            ptrace(SINGLESTEP, pid, None, None)
            yield info[ADDRESS] - base
        else:
            ptrace(SINGLESTEP, pid, None, os.WSTOPSIG(status))


def pattern(name: str) -> str:
    """Leaves out Rust's hashes, and the compiler's suffixes."""
    name = re.sub(r"17h[0-9a-f]{16}E.*", "17h*", name)
    if name.startswith("_R"):
        return re.sub(r"Cs[0-9A-Za-z]+_|B[0-9A-Za-z]{0,2}_|\.\d+$", "*", name)
    return name


def main() -> None:
    output, *command = sys.argv[1:]
    unseen = functions(command[0])
    entered = [unseen.pop(address) for address in addresses(command) if address in unseen]
    with open(output, "w") as file:
        file.writelines(f"{name}\n" for name in dict.fromkeys(map(pattern, entered)))


main()
