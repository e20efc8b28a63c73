"""The backend of the soak drill, which can be made to fail in several ways."""

import json
import socket
import struct
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

FAULTS = ["503", "hang", "reset", "cut short", "garbage"]


def item(number: int) -> dict[str, object]:
    return {"id": number, "pad": "x" * 500}


class Backend(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault: str | None = None
        self.streams: set[Handler] = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Backend

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/events" and not self.server.fault:
            self.stream()
        else:
            ids = parse_qs(url.query).get("ids")
            found = [item(int(n)) for n in ids[0].split(",")] if ids else item(int(url.query or 0))
            self.answer(json.dumps(found).encode())

    def do_POST(self) -> None:
        self.answer(self.rfile.read(int(self.headers["content-length"])))

    def answer(self, body: bytes) -> None:
        fault = self.server.fault
        self.close_connection = fault in ("hang", "reset", "cut short")
        if fault == "hang":
            self.rfile.read()
        elif fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        else:
            head = b"HTTP/1.1 %d -\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
            sent = {"cut short": body[:5], "garbage": body[::-1]}.get(fault or "", body)
            self.wfile.write(head % (503 if fault == "503" else 200, len(body)) + sent)

    def stream(self) -> None:
        self.close_connection = True
        self.server.streams.add(self)
        try:
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
            while not self.server.fault:
                self.wfile.write(b"data: %s\n\n" % json.dumps(item(1)).encode())
                time.sleep(0.02)
        finally:
            self.server.streams.remove(self)
