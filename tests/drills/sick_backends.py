#!/usr/bin/env python3
"""One backend slows to 3 s, and one of three addresses dies, under load. Usage: sick_backends.py PATH/TO/weft"""

import http.client
import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from rig import Host, Verdict, backend, fetch, load, project, serve, wait_until

TIMEOUT, SLEEP = 0.3, 2.0
CLIENTS, PACE = 40, 0.4
PHASE = 8


@dataclass
class Sample:
    start: float
    seconds: float
    status: int
    is_fallback: bool


@contextmanager
def steady_load(host: Host, path: str) -> Iterator[list[Sample]]:
    """Clients that ask at a fixed pace, however long the answers take."""
    samples: list[Sample] = []
    stop = threading.Event()

    def ask(due: float) -> None:
        connection = http.client.HTTPConnection(*host.address)
        while not stop.wait(max(due - time.monotonic(), 0)):
            start = time.monotonic()
            connection.request("GET", path)
            response = connection.getresponse()
            is_fallback = b"fallback" in response.read()
            samples.append(Sample(start, time.monotonic() - start, response.status, is_fallback))
            due += PACE

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(ask, time.monotonic() + PACE * number / CLIENTS) for number in range(CLIENTS)]
        try:
            yield samples
        finally:
            stop.set()
    for client in clients:
        client.result()


def calls_since_last_asked(url: str) -> int:
    return sum(json.loads(fetch(f"{url}/_calls")[1]).values())


def slow_backend(verdict: Verdict) -> None:
    with ExitStack() as stack:
        well, sick = stack.enter_context(backend()), stack.enter_context(backend())
        config = f"""
            [services.videos]
            url = "{well}"
            calls.get.path = "/videos/1"
            [services.ratings]
            url = "{sick}"
            timeout = "{TIMEOUT}s"
            breaker = {{ window = "2s", sleep = "{SLEEP}s" }}
            calls.get = {{ path = "/ratings/1/1", fallback = "fallback" }}
        """
        scripts = {f"scripts/{name}.rhai": f"fn GET(req) {{ {name}::get() }}" for name in ("videos", "ratings")}
        host = stack.enter_context(serve(stack.enter_context(project({"weft.toml": config} | scripts))))
        fetch(f"{well}/_fault/videos?delay_ms=15")
        fetch(f"{sick}/_fault/ratings?delay_ms=15")
        with steady_load(host, "/ratings") as samples, ThreadPoolExecutor() as pool:
            before = load(host.url, ["/videos"], 16, PHASE)
            fetch(f"{sick}/_fault/ratings?delay_ms=3000")
            fell_ill = time.monotonic()
            loading = pool.submit(load, host.url, ["/videos"], 16, PHASE)
            wait_until("the breaker opens", lambda: samples[-1].is_fallback and samples[-1].seconds < TIMEOUT / 2)
            opened = time.monotonic()
            calls_since_last_asked(sick)
            time.sleep(3.5 * SLEEP)
            probes = calls_since_last_asked(sick)
            during = loading.result()
            healing = time.monotonic()
            fetch(f"{sick}/_fault/ratings?delay_ms=15")
            time.sleep(SLEEP + 2)

    verdict.check(
        during.p99_ms <= 1.5 * before.p99_ms and before.errors + during.errors == 0,
        f"other endpoint: p99 {before.p99_ms:.1f} ms, then {during.p99_ms:.1f} ms (at most 1.5 times), "
        f"{before.errors + during.errors} errors",
    )
    ill = [sample for sample in samples if fell_ill <= sample.start < healing - 0.05]
    slowest = max(sample.seconds for sample in ill)
    verdict.check(
        all(sample.status == 200 for sample in samples) and all(sample.is_fallback for sample in ill),
        f"{sum(sample.is_fallback for sample in ill)} of {len(ill)} requests got the fallback",
    )
    verdict.check(slowest < TIMEOUT + 0.05, f"the slowest took {slowest * 1e3:.0f} ms (timeout {TIMEOUT * 1e3:.0f} ms)")
    # The slowest are the probes.
    quick = sorted(sample.seconds for sample in ill if sample.start >= opened)[: -probes or None]
    p99 = quick[len(quick) * 99 // 100]
    verdict.check(p99 < 0.005, f"open after {opened - fell_ill:.1f} s; then p99 {p99 * 1e3:.2f} ms (under 5 ms)")
    verdict.check(probes == 3, f"{probes} probes in 3.5 times `sleep` (3)")
    recovery = max(sample.start for sample in samples if sample.is_fallback) - healing
    verdict.check(recovery <= SLEEP + 1, f"full traffic {recovery:.2f} s after recovery (at most {SLEEP + 1:.0f} s)")


def dead_address(verdict: Verdict) -> None:
    with ExitStack() as stack, ExitStack() as doomed, ThreadPoolExecutor() as pool:
        urls = [stack.enter_context(backend()), stack.enter_context(backend()), doomed.enter_context(backend())]
        config = f'[services.videos]\nurl = {json.dumps(urls)}\nretries = 1\ncalls.get.path = "/videos/1"'
        folder = stack.enter_context(project({"weft.toml": config, "scripts/a.rhai": "fn GET(req) { videos::get() }"}))
        host = stack.enter_context(serve(folder))
        loading = pool.submit(load, host.url, ["/a"], 64, 6)
        time.sleep(2)
        share = calls_since_last_asked(urls[2])
        doomed.close()
        result = loading.result()
    verdict.check(
        result.errors == 0 and share > 0,
        f"one of three addresses killed after {share} calls: {result.errors} of {result.requests} reads failed",
    )


def main() -> None:
    verdict = Verdict()
    slow_backend(verdict)
    dead_address(verdict)
    verdict.exit()


if __name__ == "__main__":
    main()
