#!/usr/bin/env python3
"""Sends SIGTERM to a node under load: every request that it took is answered, and detached work ends."""

import asyncio
import itertools
import time
from collections import Counter

import rig

ROUNDS, CLIENTS = 5, 64
SCRIPT = """
fn GET(req) {
    let order = req.query.order;
    timer(200).flat_map(|tick| orders::ship(order, ())).detach();
    orders::get(order)
}
"""
CONFIG = """
[services.orders]
url = "http://127.0.0.1:{port}"
timeout = "10s"
max_concurrent = 4096
calls.get = {{ path = "/get/{{order}}" }}
calls.ship = {{ path = "/ship/{{order}}", method = "POST" }}
"""


async def read_message(reader: asyncio.StreamReader) -> bytes:
    """Reads a request or an answer, and gives its head."""
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    _, _, rest = head.partition(b"content-length:")
    await reader.readexactly(int(rest.split()[0]) if rest else 0)
    return head


class Round:
    def __init__(self) -> None:
        self.orders = itertools.count()
        self.answered: set[int] = set()
        self.shipped: set[int] = set()
        self.failures: Counter[str] = Counter()

    async def backend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                path = (await read_message(reader)).split()[1]
                await asyncio.sleep(0.03)
                if path.startswith(b"/ship/"):
                    self.shipped.add(int(path.removeprefix(b"/ship/")))
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 2\r\n\r\n{}")
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def client(self, host: rig.Host, keeps_alive: bool) -> None:
        """Sends requests until the node takes no more connections."""
        while True:
            try:
                reader, writer = await asyncio.open_connection(*host.address)
            except ConnectionError:
                return
            while await self.order(reader, writer) and keeps_alive:
                pass
            writer.close()

    async def order(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        """Whether the connection may be used again."""
        order = next(self.orders)
        writer.write(f"GET /shop?order={order} HTTP/1.1\r\nhost: drill\r\n\r\n".encode())
        try:
            head = await read_message(reader)
        except (asyncio.IncompleteReadError, ConnectionError) as error:
            self.failures[type(error).__name__] += 1
            return False
        if head.startswith(b"http/1.1 200"):
            self.answered.add(order)
        else:
            self.failures[head[9:12].decode()] += 1
        return b"connection: close" not in head

    async def run(self, verdict: rig.Verdict) -> None:
        backend = await asyncio.start_server(self.backend, "127.0.0.1", 0, backlog=4096)
        config = CONFIG.format(port=backend.sockets[0].getsockname()[1])
        with rig.project({"weft.toml": config, "scripts/shop.rhai": SCRIPT}) as folder, rig.serve(folder) as host:
            clients = asyncio.gather(*(self.client(host, index % 2 == 0) for index in range(CLIENTS)))
            await asyncio.sleep(1.5)
            start = time.monotonic()
            host.process.terminate()
            status = await asyncio.to_thread(host.process.wait, 30)
            seconds = time.monotonic() - start
            await clients
        backend.close()
        unshipped = len(self.answered - self.shipped)
        verdict.check(
            bool(self.answered) and not self.failures and unshipped == 0 and status == 0,
            f"{len(self.answered)} answered, failed {dict(self.failures)}, {unshipped} detached writes lost; "
            f"exit {status} after {seconds:.2f} s",
        )


def main() -> None:
    rig.allow_many_files()
    verdict = rig.Verdict()
    for _ in range(ROUNDS):
        asyncio.run(Round().run(verdict))
    verdict.exit()


if __name__ == "__main__":
    main()
