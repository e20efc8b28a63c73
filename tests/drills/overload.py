#!/usr/bin/env python3
"""Offers one worker 1.5, 3 and 10 times what it can carry, from clients that give up after a second.

A shared machine's speed can halve from one second to the next. So a step counts only if the host's core ran as fast
as when the capacity was measured, and is otherwise done again, whatever its result.

Usage: overload.py PATH/TO/weft [cpu|bulkhead|replies]...
"""

import sys
import time
from collections.abc import Callable

import rig
from core_speed import CoreSpeed, core_speed
from open_loop import Clients, Flow, Request

# The only setting that is not the default, which would be too much memory to fill.
NODE_MEMORY = 256 << 20
SECONDS = 3.0
# Each is costly enough that Python can offer ten times its capacity, on the machine that serves it.
SCRIPTS = {
    "cpu": "let sum = 0; for i in 0..parse_int(req.query.n) { sum = (sum * 31 + i) % 1009; } sum",
    "bulkhead": "from(1..31).flat_map(|id| s::video(id)).count()",
    "replies": "s::catalog().map(|catalog| catalog.count)",
    "light": "1",
}
CPU_SECONDS = 0.005
# About what it takes to accept a request and refuse it.
REFUSAL_SECONDS = 50e-6
MOST_DRIFT, MOST_TRIES = 1.15, 20


def p99_ms(requests: list[Request]) -> float:
    waits = sorted(request.seconds or 0 for request in requests)
    return 1000 * waits[len(waits) * 99 // 100] if waits else float("inf")


def of(flow: Flow, requests: list[Request]) -> list[Request]:
    return [request for request in requests if request.flow is flow]


def with_status(status: int, requests: list[Request]) -> list[Request]:
    return [request for request in requests if request.status == status]


def costly_path(host: rig.Host) -> str:
    """The CPU-bound endpoint, with as many rounds as take `CPU_SECONDS` here."""
    trial, fastest = 50_000, float("inf")
    for _ in range(5):
        began = time.monotonic()
        rig.fetch(f"{host.url}/cpu?n={trial}")
        fastest = min(fastest, time.monotonic() - began)
    return f"/cpu?n={int(trial * CPU_SECONDS / fastest)}"


def capacity_of(host: rig.Host, path: str) -> float:
    """Requests a second."""
    peak = rig.load(host.url, [path], 24, 2)
    return (peak.requests - peak.errors) / peak.seconds


def offer(
    host: rig.Host, path: str, speed: CoreSpeed | None, flows_for: Callable[[float], list[Flow]]
) -> tuple[float, list[Flow], list[Request]]:
    """Measures the capacity, and runs the flows that go with it. There is no `speed` if the capacity is no matter of it."""
    clients = Clients(host.address)
    for _ in range(MOST_TRIES):
        began = time.monotonic()
        capacity = capacity_of(host, path)
        ended, flows = time.monotonic(), flows_for(capacity)
        time.sleep(0.3)
        requests = clients.run(*flows)
        if not speed:
            return capacity, flows, requests
        spans = [(clients.began + flow.start, clients.began + max(flow.end, flow.start + 0.5)) for flow in flows]
        drifts = [speed.between(*span) / speed.between(began, ended) for span in spans]
        drift = max(drifts, key=lambda drift: max(drift, 1 / drift))
        if 1 / MOST_DRIFT < drift < MOST_DRIFT:
            return capacity, flows, requests
        print(f"       again, since the core's speed went to {drift:.0%}", flush=True)
    sys.exit(f"MISSED: the machine's speed was not steady in any of {MOST_TRIES} tries")


def overload(
    host: rig.Host, path: str, speed: CoreSpeed | None, times: float, usual_ms: float, verdict: rig.Verdict
) -> None:
    def flows_for(capacity: float) -> list[Flow]:
        after = Flow(path, capacity / 2, SECONDS + 1, SECONDS + 1.5)
        return [Flow(path, times * capacity, 0, SECONDS), Flow("/light", 100, 0, SECONDS), after]

    capacity, flows, requests = offer(host, path, speed, flows_for)
    offered, beside, later = (of(flow, requests) for flow in flows)
    served, shed = with_status(200, offered), with_status(503, offered)
    in_time = [request for request in served if 0.5 <= request.sent + (request.seconds or 0) < SECONDS]
    share = len(in_time) / (SECONDS - 0.5) / capacity
    least = 0.85 * (1 - len(shed) / SECONDS * REFUSAL_SECONDS if times >= 10 else 1)
    verdict.check(
        share >= least and p99_ms(served) < usual_ms + 250,
        f"{times:4} times: {share:.0%} of capacity (at least {least:.0%}), "
        f"p99 {p99_ms(served):.0f} ms (under {usual_ms + 250:.0f})",
    )
    others, steady = len(offered) - len(served) - len(shed), [request for request in shed if request.sent > 1.5]
    verdict.check(
        others <= len(offered) / 100,
        f"            {len(shed)} shed, in the end with a p99 of {p99_ms(steady):.0f} ms; {others} lost (1% at most)",
    )
    verdict.check(
        with_status(200, beside) == beside and p99_ms(beside) < 25,
        f"            a light app: p99 {p99_ms(beside):.1f} ms (under 25)",
    )
    verdict.check(
        with_status(200, later) == later and p99_ms(later) < usual_ms + 50,
        f"            a second later: {len(with_status(200, later))} of {len(later)} served, "
        f"p99 {p99_ms(later):.0f} ms (under {usual_ms + 50:.0f})",
    )


def drill(name: str, host: rig.Host, speed: CoreSpeed | None, verdict: rig.Verdict) -> None:
    host.pin(rig.HOST_CORE)
    path = costly_path(host) if name == "cpu" else f"/{name}"
    rig.fetch(host.url + path)
    capacity, _, unloaded = offer(host, path, None, lambda capacity: [Flow(path, capacity / 4, 0, 0.5)])
    usual_ms = p99_ms(unloaded)
    print(f"{name}: capacity is {capacity:.0f} a second, and the unloaded p99 {usual_ms:.0f} ms")
    for times in (1.5, 3, 10):
        overload(host, path, speed, times, usual_ms, verdict)
    _, _, burst = offer(host, path, speed, lambda capacity: [Flow(path, 3 * capacity, 0, 0.2)])
    served, memory = with_status(200, burst), host.peak_memory()
    verdict.check(served == burst, f"200 ms at 3 times: {len(served)} of {len(burst)} served (all)")
    verdict.check(
        memory <= 1.25 * NODE_MEMORY, f"memory: {memory >> 20} MiB (at most {1.25 * NODE_MEMORY / 2**20:.0f})"
    )


def main() -> None:
    rig.allow_many_files()
    verdict = rig.Verdict()
    with rig.on_load_core(), rig.backend() as backend, core_speed(rig.HOST_CORE) as speed:
        rig.fetch(f"{backend}/_fault/videos?delay_ms=100")
        rig.fetch(f"{backend}/_fault/catalog?delay_ms=20")
        config = f"""
            limits.node_memory = "{NODE_MEMORY >> 20}MiB"
            [services.s]
            url = "{backend}"
            calls.video.path = "/videos/{{id}}"
            calls.catalog.path = "/catalog/4000"
        """
        scripts = {f"scripts/{name}.rhai": f"fn GET(req) {{ {code} }}" for name, code in SCRIPTS.items()}
        for name in sys.argv[2:] or ["cpu", "bulkhead", "replies"]:
            with rig.project({"weft.toml": config} | scripts) as folder, rig.serve(folder, "--workers", "1") as host:
                drill(name, host, None if name == "bulkhead" else speed, verdict)
    verdict.exit()


if __name__ == "__main__":
    main()
