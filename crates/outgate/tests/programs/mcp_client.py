"""mcp_client.py URL auto|legacy: lists the tools and makes four calls with the Python SDK and $TOKEN."""

import asyncio
import os
import sys

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent

CALLS = [
    ("read_file", "/docs/a.md"),
    ("delete_file", "/docs/a.md"),
    ("read_file", "/etc/shadow"),
    ("read_file", "/docs/b.md"),
]


async def main() -> None:
    url, mode = sys.argv[1:]
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ['TOKEN']}"})
    async with http, Client(streamable_http_client(url, http_client=http), mode=mode) as client:
        print("tools:", *(tool.name for tool in (await client.list_tools()).tools))
        for name, path in CALLS:
            try:
                result = await client.call_tool(name, {"path": path})
                print(*(part.text for part in result.content if isinstance(part, TextContent)))
            except MCPError as error:
                print(f"MCP error {error.code}: {error.message}")


asyncio.run(main())
