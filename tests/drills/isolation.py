#!/usr/bin/env python3
"""Runaway scripts end soon and give their memory back, and a spinning app does not hold up another."""

import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig import Verdict, fetch, load, project, serve, wait_until

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "cases/runaway.jsonl").read_text().splitlines()]
HELLO = {"scripts/hello.rhai": "fn GET(req) { 1 }"}


def runaways(verdict: Verdict) -> None:
    with (
        project(HELLO | {f"scripts/{case['name']}.rhai": case["script"] for case in CASES}) as folder,
        serve(folder) as host,
    ):
        before, slowest, wrong = host.memory(), (0.0, ""), []
        for case in CASES:
            start = time.monotonic()
            status, _ = fetch(f"{host.url}/{case['name']}")
            slowest = max(slowest, (time.monotonic() - start, case["name"]))
            wrong += [] if status in (404, 500) and fetch(f"{host.url}/hello")[0] == 200 else [case["name"]]
        verdict.check(
            not wrong, f"{len(CASES) - len(wrong)} of {len(CASES)} runaways are refused or fail alone {wrong or ''}"
        )
        verdict.check(slowest[0] < 2, f"the slowest, {slowest[1]}, ends in {slowest[0]:.2f} s (under 2)")
        wait_until("the memory is back", lambda: host.memory() < before + (32 << 20))
        verdict.check(True, f"resident memory: {before >> 20} MiB before, {host.memory() >> 20} MiB after")


def neighbours(verdict: Verdict, name: str, config: str) -> None:
    files = HELLO | {"scripts/spin.rhai": "fn GET(req) { loop {} }", "weft.toml": config}
    with project(files) as folder, serve(folder, "--workers", "1") as host, ThreadPoolExecutor() as pool:
        spinning = pool.submit(load, host.url, ["/spin"], 32, 7)
        victim = load(host.url, ["/hello"], 4, 6)
        spinning.result()
        figure = f"beside 32 connections on `loop {{}}` ({name}): {victim.errors} errors, p99 {victim.p99_ms:.1f} ms (under 10)"
        verdict.check(victim.errors == 0 and victim.p99_ms < 10, figure)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    verdict = Verdict()
    runaways(verdict)
    neighbours(verdict, "default limits", "")
    neighbours(verdict, "never stopped", '[limits]\ncpu = "1m"\n')
    verdict.exit()


if __name__ == "__main__":
    main()
