#!/usr/bin/env python3
"""Times uploads, gzip, ETags, tokens, invalidation and rate limits, each at its usual size and at ten times that."""

import base64
import gzip
import hmac
import http.client
import json
import math
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import rig

# Ten times the size may cost this many times as much, which allows for sorting, caches and noise.
MOST_GROWTH = 15
SECRET = "a-secret-that-is-only-for-the-drills"
PLENTY = "requests = 1000000000, per = '1s'"
FILES = {
    "scripts/hello.rhai": "fn GET(req) { #{ hello: `world` } }",
    "scripts/sink.rhai": "fn GET(req) { 1 }\nfn POST(req) { 1 }",
    "scripts/t/form.rhai": "fn POST(req) { [req.form_all.len(), req.client_ip, req.raw_query.len()] }",
    "scripts/t/relay.rhai": "fn POST(req) { sink::upload(req.form_all) }",
    "scripts/t/kept.rhai": "fn GET(req) { text(req.raw_body).header(`cache-control`, `max-age=1`) }",
    "scripts/t/write.rhai": """fn POST(req) {
        from(0..req.body).concat_map(|id| concat(sink::item(id), sink::save(id, 0))).count() }""",
    "scripts/t/keys.rhai": "fn POST(req) { for key in req.body[0]..req.body[1] { rate_limit(`many`, key); } 1 }",
}
FILES |= {f"scripts/{app}.rhai": FILES["scripts/hello.rhai"] for app in ("limit", "token")}
CONFIG = f"""
[limits]
max_body = "16MiB"
cpu = "10s"
[services.sink]
url = "SINK"
timeout = "10s"
calls.upload = {{ method = "POST", path = "/sink", encoding = "multipart" }}
calls.item = {{ path = "/sink{{?id}}", cache.ttl = "1h" }}
calls.save = {{ method = "POST", path = "/sink{{?id}}", invalidates = ["item"] }}
[apps]
hello = {{}}
sink = {{}}
t.rate_limits.many = {{ requests = 5, per = "1h" }}
limit.rate_limit = {{ {PLENTY} }}
token.jwt = {{ secret = "{SECRET}", cookie = "ticket" }}
"""


@dataclass
class Ask:
    method: str
    path: str
    body: bytes | None = None
    headers: dict[str, str] = field(default_factory=dict)
    status: int = 200


def seconds(host: rig.Host, ask: Ask, times: int = 9) -> list[float]:
    connection, taken = http.client.HTTPConnection(*host.address, timeout=60), []
    for _ in range(times):
        start = time.perf_counter()
        connection.request(ask.method, ask.path, ask.body, ask.headers)
        response = connection.getresponse()
        body = response.read()
        taken.append(time.perf_counter() - start)
        assert response.status == ask.status, (ask.path, response.status, body[:300])
    connection.close()
    return taken


def multipart(path: str, files: int, size: int) -> Ask:
    head = '--X\r\nContent-Disposition: form-data; name="f{0}"; filename="{0}.bin"\r\n\r\n'
    body = b"".join(head.format(index).encode() + b"\xff" * size + b"\r\n" for index in range(files)) + b"--X--\r\n"
    return Ask("POST", path, body, {"content-type": "multipart/form-data; boundary=X"})


def as_json(path: str, value: object) -> Ask:
    return Ask("POST", path, json.dumps(value).encode(), {"content-type": "application/json"})


def rows(count: int) -> bytes:
    return json.dumps([{"id": index, "title": f"Video {index * 7919}"} for index in range(count)]).encode()


def ticket(groups: int) -> str:
    def encode(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    claims = {"exp": int(time.time()) + 600, "groups": [f"group-{index}" for index in range(groups)]}
    signed = ".".join(encode(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
    return f"ticket={signed}.{encode(hmac.digest(SECRET.encode(), signed.encode(), 'sha256'))}"


FORM = {"content-type": "application/x-www-form-urlencoded"}
PACKED = {"content-type": "application/json", "content-encoding": "gzip"}
JOBS: dict[str, Callable[[int], Ask]] = {
    "an upload of 1 MB": lambda n: multipart("/t/form", 1, n * 1_000_000),
    "an upload of 100 files": lambda n: multipart("/t/form", n * 100, 100),
    "1 MB sent on": lambda n: multipart("/t/relay", 1, n * 1_000_000),
    "100 files sent on": lambda n: multipart("/t/relay", n * 100, 100),
    "form_all, 100 fields": lambda n: Ask("POST", "/t/form", b"tag=1&" * n * 100, FORM),
    "raw_query of 1 kB": lambda n: Ask("POST", "/t/form?" + "q=%C4%E3&" * n * 110),
    "3 trusted proxies": lambda n: Ask("POST", "/t/form", None, {"x-forwarded-for": ", ".join(["10.0.0.1"] * n * 3)}),
    "100 kB gzipped": lambda n: Ask("POST", "/t/form", gzip.compress(rows(n * 2500)), PACKED),
    "a bomb of 20 MB": lambda n: Ask("POST", "/t/form", gzip.compress(bytes(20_000_000)) * n, PACKED, 413),
    "a 304 for 100 kB": lambda n: Ask("GET", "/t/kept", rows(n * 2500), {"if-none-match": "*"}, 304),
    "100 kB compressed": lambda n: Ask("GET", "/t/kept", rows(n * 2500), {"accept-encoding": "gzip"}),
    "a cookie of 30 groups": lambda n: Ask("GET", "/token", None, {"cookie": ticket(n * 30)}),
    "20 invalidations": lambda n: as_json("/t/write", n * 20),
}


def check_keys(verdict: rig.Verdict, host: rig.Host) -> None:
    before = host.memory()
    few, many = (seconds(host, as_json("/t/keys", keys), 1)[0] for keys in ([0, 100_000], [100_000, 1_100_000]))
    verdict.check(many <= MOST_GROWTH * few, f"100,000 keys take {few:.3f} s, and a million {many:.3f} s")
    grown = (host.memory() - before) / 2**20
    verdict.check(grown <= 16, f"a million keys add {grown:.1f} MiB (at most 16)")


def check_cost(verdict: rig.Verdict, hosts: list[rig.Host]) -> None:
    """The machine's speed drifts by far more than a limit costs. So two hosts share a core, and swap parts."""

    def measure(limited: rig.Host, free: rig.Host) -> float:
        targets = [rig.Target(limited, limited.url, ["/limit"]), rig.Target(free, free.url, ["/hello"])]
        with ThreadPoolExecutor() as threads:
            with_limit, without = threads.map(rig.Target.cost, targets)
        return with_limit / without

    ratio = statistics.median(math.sqrt(measure(*hosts) * measure(*hosts[::-1])) for _ in range(9))
    verdict.check(ratio <= 1.03, f"with a rate limit, hello takes {ratio:.3f} times the processor time (at most 1.03)")


@contextmanager
def redis() -> Iterator[tuple[int, subprocess.Popen[bytes]]]:
    port = rig.free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        yield port, process
    finally:
        process.kill()
        process.wait()


def check_valkey(verdict: rig.Verdict, folder: Path) -> None:
    with redis() as (port, server):
        with (folder / "weft.toml").open("a") as config:
            config.write(f'[cluster]\nvalkey = "redis://127.0.0.1:{port}"\n')
        with rig.serve(folder) as host:
            rig.wait_until("it is connected", lambda: "connected to Valkey" in (folder / "weft.log").read_text())
            plain, up = (statistics.median(seconds(host, Ask("GET", path), 500)) for path in ("/hello", "/limit"))
            verdict.check(up - plain <= 0.001, f"Valkey adds {(up - plain) * 1e3:.2f} ms to a request (at most 1)")
            server.send_signal(signal.SIGSTOP)
            slow = statistics.quantiles(seconds(host, Ask("GET", "/limit"), 400), n=100)[-1]
            verdict.check(slow <= 0.010, f"while Valkey hangs, the p99 is {slow * 1e3:.1f} ms (at most 10)")


def main() -> None:
    verdict = rig.Verdict()
    with (
        rig.project(FILES | {"weft.toml": CONFIG.replace("SINK", "http://127.0.0.1:1")}) as sink_folder,
        rig.serve(sink_folder, "--workers", "1") as sink,
        rig.project(FILES | {"weft.toml": CONFIG.replace("SINK", sink.url)}) as folder,
    ):
        with rig.serve(folder, "--workers", "1") as host:
            check_keys(verdict, host)
        with (
            rig.serve(folder, "--workers", "1") as host,
            rig.serve(folder, "--workers", "1", "--state", "other-state") as other,
        ):
            check_cost(verdict, [host, other])
        with rig.serve(folder, "--trusted-proxies", "127.0.0.0/8,10.0.0.0/8") as host:
            for name, job in JOBS.items():
                usual, tenfold = (statistics.median(seconds(host, job(size))) * 1e3 for size in (1, 10))
                figure = (
                    f"{name:24}{usual:7.2f} ms, and {tenfold:.2f} at ten times the size (at most {MOST_GROWTH} times)"
                )
                verdict.check(tenfold <= MOST_GROWTH * usual, figure)
        check_valkey(verdict, folder)
    verdict.exit()


if __name__ == "__main__":
    main()
