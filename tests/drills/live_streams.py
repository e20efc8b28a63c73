#!/usr/bin/env python3
"""Many clients on one shared feed; and a client that stalls on a feed of its own, and then leaves."""

import socket
import socketserver
import threading
import time
from contextlib import ExitStack, suppress

import rig

CLIENTS = 4000
MOST_BYTES_PER_CLIENT = 50_000
EVENTS = 20
MOST_GROWTH_WHILE_STALLED = 1 << 20
MOST_SECONDS_TO_CLOSE = 0.1

CONFIG = """
[services.feed]
url = "http://127.0.0.1:{port}"
calls.hot = {{ path = "/hot", shared = true }}
calls.endless = {{ path = "/endless" }}
"""
SCRIPTS = {
    "scripts/hot.rhai": 'fn GET(req) { sse(feed::hot().map(|e| #{ n: e.n }).start_with("joined")) }',
    "scripts/endless.rhai": "fn GET(req) { sse(feed::endless().map(|e| e.pad)) }",
}


def event(number: int) -> bytes:
    return b'data: {"n":%d,"pad":"%s"}\n\n' % (number, b"x" * 500)


class Feed(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.hot: list[socket.socket] = []
        self.last_write: float | None = None
        self.closed_at: float | None = None

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        head = request.recv(65536)
        request.sendall(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
        if head.startswith(b"GET /hot"):
            self.hot.append(request)
            with suppress(OSError):
                request.recv(1)
            return
        with suppress(OSError):
            while True:
                request.sendall(event(0) * 20)
                self.last_write = time.monotonic()
        self.closed_at = time.monotonic()


def connect(host: rig.Host, path: str) -> socket.socket:
    client = socket.create_connection(host.address, timeout=20)
    client.sendall(f"GET {path} HTTP/1.1\r\nhost: drill\r\n\r\n".encode())
    return client


def read_until(client: socket.socket, text: bytes) -> bool:
    seen = b""
    while text not in seen and (more := client.recv(65536)):
        seen += more
    return text in seen


def share_a_feed(host: rig.Host, feed: Feed, verdict: rig.Verdict) -> None:
    with ExitStack() as stack:
        clients: list[socket.socket] = []
        before = 0
        for number in range(CLIENTS):
            clients.append(stack.enter_context(connect(host, "/hot")))
            read_until(clients[-1], b"joined")
            before = host.memory() if number == 0 else before
        rig.wait_until("the feed is connected", lambda: feed.hot)
        start, served = time.monotonic(), 0
        for number in range(EVENTS):
            feed.hot[0].sendall(event(number))
            served += sum(read_until(client, b'{"n":%d}' % number) for client in clients)
        took = (time.monotonic() - start) / EVENTS
        each = (host.memory() - before) / (CLIENTS - 1)
    verdict.check(served == CLIENTS * EVENTS, f"{served} events delivered; {took * 1000:.0f} ms to read one on all")
    verdict.check(len(feed.hot) == 1, f"{CLIENTS} clients used {len(feed.hot)} backend connection(s)")
    verdict.check(each < MOST_BYTES_PER_CLIENT, f"{each / 1000:.1f} kB for each client")


def stall_and_leave(host: rig.Host, feed: Feed, verdict: rig.Verdict) -> None:
    with connect(host, "/endless"):
        rig.wait_until("the backend blocks", lambda: feed.last_write and time.monotonic() - feed.last_write > 1)
        before, blocked_since = host.memory(), feed.last_write
        time.sleep(3)
        growth = host.memory() - before
        verdict.check(feed.last_write == blocked_since and not feed.closed_at, "the backend's writes stay blocked")
        verdict.check(growth < MOST_GROWTH_WHILE_STALLED, f"memory grew by {growth / 1000:.0f} kB in 3 s of that")
        left_at = time.monotonic()
    rig.wait_until("the backend's connection closes", lambda: feed.closed_at)
    took = (feed.closed_at or 0) - left_at
    verdict.check(took < MOST_SECONDS_TO_CLOSE, f"the backend was closed {took * 1000:.1f} ms after the client left")


def main() -> None:
    rig.allow_many_files()
    verdict, feed = rig.Verdict(), Feed()
    threading.Thread(target=feed.serve_forever, daemon=True).start()
    with rig.project({"weft.toml": CONFIG.format(port=feed.server_address[1]), **SCRIPTS}) as folder:
        for drill in (share_a_feed, stall_and_leave):
            with rig.serve(folder) as host:
                drill(host, feed, verdict)
    verdict.exit()


if __name__ == "__main__":
    main()
