"""ws_say.py HOST PATH TEXT...: sends each text over wss, and prints each answer or why the talk ended."""

import socket
import ssl
import sys

from ws_frames import CLOSE, FINAL, TEXT, frame, read_message


def main() -> None:
    host, path, *texts = sys.argv[1:]
    tls = ssl.create_default_context().wrap_socket(
        socket.create_connection((host, 443)), server_hostname=host
    )
    key = "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13"
    upgrade = (
        f"GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n{key}\r\n\r\n"
    )
    tls.sendall(upgrade.encode())
    stream = tls.makefile("rb")
    status = stream.readline().split()[1].decode()
    if status != "101":
        sys.exit(f"status {status}")
    while stream.readline().strip():
        pass
    for text in texts:
        tls.sendall(frame(FINAL | TEXT, text.encode(), is_client=True))
        opcode, answer = read_message(stream.read)
        if opcode == CLOSE:
            sys.exit(f"closed {int.from_bytes(answer[:2], 'big')} {answer[2:].decode()}")
        print(answer.decode())


main()
