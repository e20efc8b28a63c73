#!/usr/bin/env python3
"""Times what the benchmark leaves out: TLS, HTTP/2, a second worker, and a project of 10,000 routes.

It needs `h2load` and `openssl`.
"""

import gzip
import http.client
import re
import subprocess
import time
from contextlib import closing
from pathlib import Path

import rig

HELLO = "fn GET(req) { #{ greeting: `Hello, ${req.query.name}` } }"
BUSY = "fn GET(req) { let sum = 0; for n in 0..20000 { sum += n % 7; } sum }"
ROUTE = "/// Page NUMBER.\nfn GET(req) { #{ page: NUMBER, name: req.query.name } }"
TEST = 'fn test_it() { assert_eq(request("GET", "/APP/page0").status, 200); }'
ROUTES_PER_APP = 100
MOST_PROTOCOL_COST, LEAST_SPEEDUP, MOST_GROWTH = 2.0, 1.7, 15
# Each figure is the best of so many, since a machine's pauses only ever add time.
TRIES = 3


def h2load(host: rig.Host, path: str, count: int, *options: str) -> tuple[float, float]:
    """The host's microseconds of processor time per request, and the requests per second."""
    before = host.cpu_seconds()
    command = ["h2load", f"-n{count}", *options, host.url + path]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if f"{count} 2xx" not in output:
        raise SystemExit(output)
    return (host.cpu_seconds() - before) / count * 1e6, float(re.findall(r"([\d.]+) req/s", output)[0])


def time_protocols(folder: Path, verdict: rig.Verdict) -> None:
    make_key = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    subprocess.run([*make_key.split(), "-keyout", "key", "-out", "cert"], cwd=folder, check=True, capture_output=True)
    plain = 0.0
    for layer, options in ("plain", []), ("TLS", ["--tls-cert", "cert", "--tls-key", "key"]):
        with rig.serve(folder, "--workers", "1", *options) as host:
            for protocol, load in ("HTTP/1.1", ["--h1", "-c32"]), ("HTTP/2", ["-c32"]), ("HTTP/2 x8", ["-c4", "-m8"]):
                cost, _ = h2load(host, "/hello?name=Ada", 100_000, *load)
                plain = plain or cost
                verdict.check(cost <= MOST_PROTOCOL_COST * plain, f"{layer} {protocol}: {cost:.1f} µs a request")


def time_workers(folder: Path, verdict: rig.Verdict) -> None:
    rates = []
    for workers in "1", "2":
        with rig.serve(folder, "--workers", workers) as host:
            rates.append(max(h2load(host, "/busy", 6000, "--h1", "-c8")[1] for _ in range(TRIES)))
    verdict.check(
        rates[1] >= LEAST_SPEEDUP * rates[0], f"two workers serve {rates[1] / rates[0]:.2f} times what one does"
    )


def time_project(apps: int) -> dict[str, float]:
    """Seconds, by what was timed."""
    paths = [f"app{app}/page{page}" for app in range(apps) for page in range(ROUTES_PER_APP)]
    files = {f"scripts/{path}.rhai": ROUTE.replace("NUMBER", str(number)) for number, path in enumerate(paths)}
    files |= {f"scripts/app{app}/all.test.rhai": TEST.replace("APP", f"app{app}") for app in range(apps)}
    seconds = {}
    with rig.project(files) as folder:
        start = time.monotonic()
        with rig.serve(folder) as host:
            seconds["serve"] = time.monotonic() - start
            with closing(http.client.HTTPConnection(*host.address)) as client:
                for path in paths:
                    client.request("GET", f"/{path}")
                    client.getresponse().read()
            with closing(http.client.HTTPConnection(host.admin_url.removeprefix("http://"))) as scraper:
                start = time.monotonic()
                scraper.request("GET", "/metrics", headers={"accept-encoding": "gzip"})
                page = scraper.getresponse().read()
                seconds["/metrics"] = time.monotonic() - start
            print(f"{len(paths)} routes: /metrics is {len(gzip.decompress(page)) >> 10} KiB, sent as {len(page) >> 10}")
            remote = f"--host {host.admin_url} --token {rig.TOKEN}"
            for command in "check", "test", "openapi", "run /app0/page0", f"status {remote}", f"deploy app0 {remote}":
                start = time.monotonic()
                subprocess.run([rig.binary(), *command.split()], cwd=folder, check=True, capture_output=True)
                seconds[command.split()[0]] = time.monotonic() - start
    return seconds


def best_times(apps: int) -> dict[str, float]:
    tries = [time_project(apps) for _ in range(TRIES)]
    return {name: min(seconds[name] for seconds in tries) for name in tries[0]}


def main() -> None:
    verdict = rig.Verdict()
    with rig.project({"scripts/hello.rhai": HELLO, "scripts/busy.rhai": BUSY}) as folder:
        time_protocols(folder, verdict)
        time_workers(folder, verdict)
    small, large = best_times(10), best_times(100)
    for name, seconds in large.items():
        figure = f"{name}: {small[name] * 1e3:.0f} ms with 1,000 routes, {seconds * 1e3:.0f} ms with 10,000"
        verdict.check(seconds <= MOST_GROWTH * small[name], figure)
    verdict.exit()


if __name__ == "__main__":
    main()
