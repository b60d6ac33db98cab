"""Sends back the Authorization header, in the way that the path names, or each WebSocket message.

It prints every such message.
"""

import base64
import gzip
import hashlib
import time
from urllib.parse import quote

from lab_site import Site, serve
from ws_frames import CLOSE, CONTINUATION, FINAL, TEXT, frame, read_message


class Mirror(Site):
    def do_GET(self) -> None:
        if self.headers["Upgrade"]:
            return self.talk()
        text = self.headers["Authorization"]
        echo = f"echo {text}".encode()
        wants_gzip = "gzip" in self.headers.get("Accept-Encoding", "")
        if self.path == "/always-gzip" or (self.path == "/gzip" and wants_gzip):
            self.reply(200, gzip.compress(echo), {"Content-Encoding": "gzip"})
        elif self.path == "/header":
            self.reply(200, b"", {"X-Echo": f"echo {text}"}, reason=text)
        elif self.path == "/redirect":
            self.reply(302, b"", {"Location": f"https://other.example.com/echo?t={quote(text, safe='')}"})
        elif self.path == "/chunks":
            self.chunks([echo[at : at + 5] for at in range(0, len(echo), 5)], b"")
        elif self.path == "/trailer":
            self.chunks([b"body"], b"X-Echo: " + echo + b"\r\n")
        else:
            self.reply(200, echo, {})

    def chunks(self, chunks: list[bytes], trailers: bytes) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: X-Echo\r\n\r\n")
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            time.sleep(0.01)
        self.wfile.write(b"0\r\n" + trailers + b"\r\n")

    def talk(self) -> None:
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n")
        self.wfile.write(b"Sec-WebSocket-Accept: " + accept + b"\r\n\r\n")
        self.close_connection = True
        while (message := read_message(self.rfile.read))[0] != CLOSE:
            text = message[1]
            print(text.decode(), flush=True)
            if self.path == "/halves":
                half = len(text) // 2
                self.wfile.write(frame(TEXT, text[:half]) + frame(FINAL | CONTINUATION, text[half:]))
            else:
                self.wfile.write(frame(FINAL | TEXT, text))


serve(Mirror)
