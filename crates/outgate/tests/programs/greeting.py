"""Connects to HOST PORT, sends nothing, and prints the server's first line if it comes within a second."""

import socket
import sys

with socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=1) as connection:
    print(connection.makefile().readline(), end="")
