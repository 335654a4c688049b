"""Add a delay to each HTTP request between two ports of loopback: PORT TARGET SECONDS."""

import asyncio
import sys
from contextlib import suppress

METHODS = (b"GET /", b"PUT /", b"HEAD /", b"POST /", b"DELETE /")


async def relay(reader, writer, delay):
    with suppress(ConnectionError):
        while data := await reader.read(1 << 18):
            if delay and data.startswith(METHODS):
                await asyncio.sleep(delay)
            writer.write(data)
            await writer.drain()
    writer.close()


async def main(port, target, delay):
    async def connect(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(relay(reader, requests, delay), relay(answers, writer, 0))

    await (await asyncio.start_server(connect, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
