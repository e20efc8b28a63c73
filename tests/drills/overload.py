#!/usr/bin/env python3
"""Offers one worker three times the requests that it can carry, with every limit at its default."""

import asyncio
import time
from dataclasses import dataclass
from typing import cast

import rig

SCRIPT = "fn GET(req) { let sum = 0; for i in 0..parse_int(req.query.n) { sum += i; } #{ sum: sum } }"
# Costly enough that Python can offer three times the peak, on the machine that serves it.
SECONDS_PER_REQUEST = 0.001
SETTLE, MEASURE = 5.0, 8.0


@dataclass
class Answer:
    status: int
    sent: float
    ended: float


class Load:
    """Sends requests on time whether or not earlier ones are answered, as many users do."""

    def __init__(self, host: rig.Host, loops: int) -> None:
        self.address = host.address
        self.request = f"GET /work?n={loops} HTTP/1.1\r\nhost: drill\r\n\r\n".encode()
        self.idle: list[Connection] = []
        self.answers: list[Answer] = []
        self.connecting: set[asyncio.Task[object]] = set()
        self.open = 0

    def send(self) -> None:
        self.open += 1
        if self.idle:
            self.idle.pop().send()
            return
        task = asyncio.create_task(
            asyncio.get_running_loop().create_connection(lambda: Connection(self), *self.address)
        )
        self.connecting.add(task)
        task.add_done_callback(self.connecting.discard)

    async def peak(self, seconds: float) -> float:
        """Answers a second, with the worker never short of requests."""
        start, before = time.monotonic(), len(self.answers)
        while time.monotonic() < start + seconds:
            while self.open < 32:
                self.send()
            await asyncio.sleep(0.002)
        return (len(self.answers) - before) / (time.monotonic() - start)

    async def offer(self, rate: float, seconds: float) -> None:
        start, sent = time.monotonic(), 0
        while (elapsed := time.monotonic() - start) < seconds:
            for _ in range(int(elapsed * rate) - sent):
                self.send()
                sent += 1
            await asyncio.sleep(0.002)


class Connection(asyncio.Protocol):
    def __init__(self, load: Load) -> None:
        self.load = load
        self.sent = 0.0
        self.received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.send()

    def send(self) -> None:
        self.sent, self.received = time.monotonic(), b""
        self.transport.write(self.load.request)

    def data_received(self, data: bytes) -> None:
        self.received += data
        if self.received.endswith(b"}"):
            self.load.answers.append(Answer(int(self.received[9:12]), self.sent, time.monotonic()))
            self.load.open -= 1
            self.load.idle.append(self)


def p99_ms(answers: list[Answer]) -> float:
    waits = sorted(answer.ended - answer.sent for answer in answers)
    return 1000 * waits[len(waits) * 99 // 100] if waits else float("inf")


async def drill(host: rig.Host, verdict: rig.Verdict) -> None:
    trial = 5000
    load = Load(host, int(trial * SECONDS_PER_REQUEST * await Load(host, trial).peak(2)))
    peak = await load.peak(4)
    await load.offer(3 * peak, SETTLE)
    start, settled_memory = time.monotonic(), host.memory()
    await load.offer(3 * peak, MEASURE)
    answers = [answer for answer in load.answers if answer.ended >= start]
    served, shed = ([answer for answer in answers if answer.status == status] for status in (200, 503))
    goodput, memory, others = len(served) / MEASURE, host.memory(), len(answers) - len(served) - len(shed)
    verdict.check(goodput > 0.8 * peak, f"{goodput:.0f} successes a second, {goodput / peak:.0%} of {peak:.0f} (>80%)")
    verdict.check(p99_ms(shed) < 100, f"{len(shed)} shed, with a p99 of {p99_ms(shed):.0f} ms (<100)")
    verdict.check(others <= len(answers) / 100, f"{others} of {len(answers)} were neither 200 nor 503 (1% at most)")
    verdict.check(
        memory < 1.2 * settled_memory, f"memory went from {settled_memory >> 20} to {memory >> 20} MiB (flat)"
    )
    print(f"       successes had a p99 of {p99_ms(served):.0f} ms")


def main() -> None:
    rig.allow_many_files()
    verdict = rig.Verdict()
    with rig.project({"scripts/work.rhai": SCRIPT}) as folder, rig.serve(folder, "--workers", "1") as host:
        asyncio.run(drill(host, verdict))
    verdict.exit()


if __name__ == "__main__":
    main()
