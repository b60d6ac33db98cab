"""websocket_client.py URL: prints the server's greeting, then for each line of input sends and prints the answer.

A line is `text PART...` for a message with a fragment for each part, `binary LENGTH`, `ping` or `close CODE`.
"""

import asyncio
import os
import sys

import websockets  # type: ignore[import-not-found,unused-ignore]


async def main() -> None:
    async with websockets.connect(sys.argv[1], max_size=None, ping_interval=None) as socket:
        try:
            print(await socket.recv(), flush=True)
            while line := await asyncio.to_thread(sys.stdin.readline):
                match line.split():
                    case ["text", *parts]:
                        await socket.send(parts if len(parts) > 1 else parts[0])
                        print(await socket.recv(), flush=True)
                    case ["binary", length]:
                        sent = os.urandom(int(length))
                        await socket.send(sent)
                        print("intact" if await socket.recv() == sent else "changed", flush=True)
                    case ["ping"]:
                        await (await socket.ping())
                        print("pong", flush=True)
                    case ["close", code]:
                        await socket.close(int(code))
                        await socket.recv()
        except websockets.ConnectionClosed:
            await socket.wait_closed()
            print(f"closed {socket.close_code} {socket.close_reason}".strip(), flush=True)


asyncio.run(main())
