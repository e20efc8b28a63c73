#!/usr/bin/env python3
"""What gRPC and `decode = "stream"` cost, at their usual sizes and at ten times those. Needs wrk and nginx."""

import http.client
import json
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rig import (
    BENCH,
    Host,
    Running,
    Target,
    Verdict,
    backend,
    compare,
    fetch,
    free_port,
    on_load_core,
    project,
    serve,
    wait_until,
)

MIB = 1 << 20
ROUNDS = 13

CONFIG = """
[defaults]
url = "URL"
timeout = "10s"

[services.plain.calls]
list.path = "/lists/{user}"
video = { path = "/videos/{id}", cache.ttl = "1h", batch = { path = "/videos?ids={id}", param = "id", key = "id" } }
bookmark = { path = "/bookmarks/{u}/{id}", batch = { path = "/bookmarks/{u}?ids={id}", param = "id", key = "video" } }
rating = { path = "/ratings/{u}/{id}", batch = { path = "/ratings/{u}?ids={id}", param = "id", key = "video" } }
catalog = { path = "/catalog/{count}", decode = "stream" }

[services.grpc]
proto = "row.proto"
calls.get_video.cache.ttl = "1h"
calls.get_video.batch = { call = "get_videos", param = "id", into = "ids", items = "rows", key = "id" }
calls.get_bookmark.batch = { call = "get_bookmarks", param = "id", into = "ids", items = "rows", key = "video" }
calls.get_rating.batch = { call = "get_ratings", param = "id", into = "ids", items = "rows", key = "video" }
"""
# The benchmark's `row`. Its list has 50 videos, so a row of 100 adds the video after each.
ROW = """fn GET(req) {
    let user = req.params.user;
    LIST.flat_map(|list| IDS)
        .flat_map_ordered(|v| zip(CALLS, |m, b, r|
            #{ id: m.id, title: m.title, runtime: m.runtime, bookmark: b.position, rating: r.predicted }))
        .to_list()
}"""
IDS = {10: "from(list.videos).take(10)", 100: "list.videos + list.videos.map(|v| #{ id: v.id % 2000 + 1 })"}
CALLS = {
    "plain": ("plain::list(user)", "plain::video(v.id), plain::bookmark(user, v.id), plain::rating(user, v.id)"),
    "grpc": (
        "grpc::get_list(#{ user: user })",
        """grpc::get_video(#{ id: v.id }), grpc::get_bookmark(#{ user: user, id: v.id }),
        grpc::get_rating(#{ user: user, id: v.id })""",
    ),
}
NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 1024; }
http {
    access_log off;
    keepalive_requests 1000000;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    upstream backend { server ADDRESS; keepalive 64; keepalive_requests 1000000; }
    server {
        listen 127.0.0.1:PORT;
        location /catalog/ {
            proxy_pass http://backend;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_buffer_size 64k;
            proxy_buffers 4 64k;
        }
    }
}"""


def rows(host: Host, verdict: Verdict) -> None:
    usual = 0.0
    for size in IDS:
        paths = {name: [f"/{name}/{size}/{user}" for user in range(1, 201)] for name in CALLS}
        plain, grpc = ([json.loads(fetch(host.url + path)[1]) for path in paths[name]] for name in CALLS)
        verdict.check(plain == grpc and len(grpc[0]) == size, f"rows of {size} are the same over gRPC and HTTP")
        targets = {name: Target(host, host.url, paths[name]) for name in CALLS}
        over_grpc, over_http, ratio = compare(targets["grpc"], targets["plain"], ROUNDS)
        figure = f"{over_grpc:.0f} µs over gRPC, {over_http:.0f} µs over HTTP: {ratio:.2f} times"
        if usual:
            growth = over_grpc / usual
            verdict.check(growth <= 10, f"a row of {size}: {figure}, and {growth:.1f} times the usual row (at most 10)")
        else:
            verdict.check(ratio <= 1.25, f"a row of {size}: {figure} (at most 1.25)")
            usual = over_grpc


@contextmanager
def nginx(upstream: str) -> Iterator[tuple[Running, str]]:
    port = free_port()
    config = NGINX.replace("ADDRESS", upstream.removeprefix("http://")).replace("PORT", str(port))
    with project({"nginx.conf": config}) as folder:
        process = subprocess.Popen(["nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"], text=True)
        try:
            wait_until("nginx listens", lambda: fetch(f"http://127.0.0.1:{port}/catalog/1")[0] == 200)
            yield Running(process), f"http://127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()


def relay(host: Host, upstream: str, verdict: Verdict) -> None:
    with nginx(upstream) as peer:
        for count in (20, 200):
            path = f"/catalog/{count}"
            body = fetch(upstream + path)[1]
            verdict.check(fetch(host.url + path)[1] == body, f"a relay of {len(body) // 1000} kB is untouched")
            theirs, weft, ratio = compare(Target(*peer, [path]), Target(host, host.url, [path]), ROUNDS)
            figure = f"{weft:.1f} µs, nginx {theirs:.1f} µs: {ratio:.2f} of its speed (at least 0.9)"
            verdict.check(ratio >= 0.9, f"a relay of {len(body) // 1000} kB: {figure}")


def send_file(listener: socket.socket, size: int, finished: threading.Event) -> None:
    with listener.accept()[0] as connection:
        connection.recv(MIB)
        connection.sendall(f"HTTP/1.1 200 OK\r\ncontent-length: {size}\r\n\r\n".encode())
        block = bytes(MIB)
        for _ in range(size // MIB):
            connection.sendall(block)
    finished.set()


def download(gib: int, verdict: Verdict) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = f"[services.store]\nurl = '{url}'\ncalls.file = {{ path = '/', decode = 'stream' }}"
        files = {"weft.toml": config, "scripts/file.rhai": "fn GET(req) { store::file() }"}
        with project(files) as folder, serve(folder, "--workers", "1") as host:
            finished, start, before = threading.Event(), time.monotonic(), host.memory()
            threading.Thread(target=send_file, args=(listener, gib << 30, finished), daemon=True).start()
            client = http.client.HTTPConnection(*host.address)
            client.request("GET", "/file")
            response, buffer = client.getresponse(), bytearray(MIB)
            received, is_early = response.readinto(buffer), not finished.is_set()
            while count := response.readinto(buffer):
                received += count
            seconds, peak = time.monotonic() - start, host.peak_memory() / MIB
    verdict.check(is_early and received == gib << 30, f"{gib} GiB starts early, and is whole after {seconds:.1f} s")
    verdict.check(peak < 32, f"the node's peak is {peak:.1f} MiB, from {before / MIB:.1f} MiB (under 32)")


def main() -> None:
    verdict = Verdict()
    with ExitStack() as stack:
        with on_load_core():
            url = stack.enter_context(backend())
        files = {
            "weft.toml": CONFIG.replace("URL", url),
            "row.proto": (BENCH / "backend/row.proto").read_text(),
            "scripts/catalog/{count}.rhai": "fn GET(req) { plain::catalog(req.params.count) }",
        }
        for name, (first, calls) in CALLS.items():
            for size, ids in IDS.items():
                script = ROW.replace("LIST", first).replace("IDS", ids).replace("CALLS", calls)
                files[f"scripts/{name}/{size}/{{user}}.rhai"] = script
        with project(files) as folder, serve(folder, "--workers", "1") as host:
            rows(host, verdict)
            relay(host, url, verdict)
    for gib in (1, 10):
        download(gib, verdict)
    verdict.exit()


if __name__ == "__main__":
    main()
