"""A small proxy on port 3128 that wants a password. It logs to proxy.log and knows the names in proxy.hosts.

Arguments: USER:PASSWORD, then any of `tls`, `only-443` and `only-names`.
"""

import base64
import contextlib
import select
import socket
import socketserver
import ssl
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

CREDENTIALS = b"Proxy-Authorization: Basic " + base64.b64encode(sys.argv[1].encode())
HOSTS = {name: ip for ip, name in map(str.split, Path("proxy.hosts").read_text().splitlines())}


def pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def relay_tls(client: ssl.SSLSocket, server: socket.socket) -> None:
    """One thread, since a TLS socket cannot be shared. A half-close is not passed on."""
    while True:
        source = client if client.pending() else select.select([client, server], [], [])[0][0]
        data = source.recv(1 << 16)
        if not data:
            return
        (server if source is client else client).sendall(data)


class Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        with contextlib.suppress(OSError):
            self.serve(CONTEXT.wrap_socket(self.request, server_side=True) if CONTEXT else self.request)

    def serve(self, client: socket.socket) -> None:
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            byte = client.recv(1)
            if not byte:
                return
            head += byte
        first, *headers = head[:-4].split(b"\r\n")
        method, target, _ = first.decode().split()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = url.hostname or "", url.port or 80
        is_wrong_port = method == "CONNECT" and "only-443" in sys.argv and port != 443
        status = 200
        if CREDENTIALS not in headers:
            status = 407
        elif is_wrong_port or ("only-names" in sys.argv and not host[-1].isalpha()):
            status = 403
        else:
            try:
                server = socket.create_connection((HOSTS.get(host, host), port))
            except OSError:
                status = 503
        with open("proxy.log", "a") as log:
            log.write(f"{method} {target} {status}\n")
        if status != 200:
            client.sendall(f"HTTP/1.1 {status} No\r\nContent-Length: {len(head)}\r\n\r\n".encode() + head)
            return
        if method == "CONNECT":
            # A greeting from the server then shares a packet with the answer.
            greeting = server.recv(1024) if port == 25 else b""
            interim, fields = b"HTTP/1.1 100 Continue\r\n\r\n", b"Via: 1.1 mock\r\n" * 200
            client.sendall(interim + b"HTTP/1.1 200 OK\r\n" + fields + b"\r\n" + greeting)
        else:
            headers.remove(CREDENTIALS)
            line = f"{method} {url.path} HTTP/1.1".encode()
            server.sendall(b"\r\n".join([line, *headers, b"Connection: close", b"", b""]))
        with server, client:
            if isinstance(client, ssl.SSLSocket):
                relay_tls(client, server)
                return
            upload = threading.Thread(target=pump, args=(client, server))
            upload.start()
            pump(server, client)
            upload.join()


CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if "tls" in sys.argv else None
if CONTEXT:
    CONTEXT.load_cert_chain("proxy.pem")
socketserver.ThreadingTCPServer(("", 3128), Handler).serve_forever()
