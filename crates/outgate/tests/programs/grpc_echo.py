"""A gRPC service whose messages are plain bytes, and its client.

grpc_echo.py serve: listens on port 443 with certificate.pem and key.pem, and on port 80 without TLS.
grpc_echo.py HOST:PORT: makes calls, some of them in the middle of a two-way stream, and prints each outcome.
"""

import os
import queue
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped,import-not-found,unused-ignore]


def say(message: bytes, context: Any) -> bytes:
    if message == b"fail":
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")
    context.set_trailing_metadata([("length", str(len(message)))])
    return message[:8].upper()


def chat(messages: Iterator[bytes], context: Any) -> Iterator[bytes]:
    yield b"welcome"
    yield from (message.upper() for message in messages)
    context.set_trailing_metadata([("farewell", "bye")])


def serve() -> None:
    unary, stream = grpc.unary_unary_rpc_method_handler(say), grpc.stream_stream_rpc_method_handler(chat)
    methods = grpc.method_handlers_generic_handler("lab.Echo", {"Say": unary, "Erase": unary, "Chat": stream})
    server = grpc.server(ThreadPoolExecutor(), [methods])
    identity = (Path("key.pem").read_bytes(), Path("certificate.pem").read_bytes())
    server.add_secure_port("0.0.0.0:443", grpc.ssl_server_credentials([identity]))
    server.add_insecure_port("0.0.0.0:80")
    server.start()
    print("ready", flush=True)
    server.wait_for_termination()


def call(target: str) -> None:
    if target.endswith(":80"):
        channel = grpc.insecure_channel(target)
    else:
        roots = Path(os.environ["SSL_CERT_FILE"]).read_bytes()
        channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(roots))
    outbox: queue.Queue[bytes] = queue.Queue()
    stream = channel.stream_stream("/lab.Echo/Chat")(iter(outbox.get, b""))
    print(next(stream).decode())
    for method, message in [("Say", b"hi"), ("Say", b"x" * 3_000_000), ("Say", b"fail"), ("Erase", b"all")]:
        try:
            reply, done = channel.unary_unary(f"/lab.Echo/{method}").with_call(message)
            print(reply.decode(), dict(done.trailing_metadata()))
        except grpc.RpcError as error:
            print(error.code().name, error.details())
    outbox.put(b"still here")
    print(next(stream).decode())
    outbox.put(b"")
    print(list(stream), stream.code().name, dict(stream.trailing_metadata()))


if sys.argv[1] == "serve":
    serve()
else:
    call(sys.argv[1])
