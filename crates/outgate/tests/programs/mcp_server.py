"""mcp_server.py IP PORT CERTIFICATE json|sse: the Python SDK's server. It wants $TOKEN, and prints each call."""

import os
import socket
import sys

import uvicorn
from mcp.server import MCPServer
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

ip, port, certificate, replies = sys.argv[1:]
server = MCPServer("files")


@server.tool()
def read_file(path: str) -> str:
    print("read_file", path, flush=True)
    return f"contents of {path}"


@server.tool()
def delete_file(path: str) -> str:
    print("delete_file", path, flush=True)
    return "deleted"


app = server.streamable_http_app(json_response=replies == "json", host=ip)


async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
    wanted = (b"authorization", f"Bearer {os.environ['TOKEN']}".encode())
    is_known = scope["type"] != "http" or wanted in scope["headers"]
    await (app if is_known else Response(status_code=401))(scope, receive, send)


listener = socket.create_server((ip, int(port)))
print("ready", flush=True)
uvicorn.Server(uvicorn.Config(guarded, ssl_certfile=certificate, access_log=False, ws="none")).run([listener])
