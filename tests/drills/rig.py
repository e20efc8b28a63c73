"""What the drills share: a project in a temporary folder, a running host, and a verdict."""

import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

BENCH = Path(__file__).resolve().parents[1] / "bench"
TOKEN = "a-root-token-for-the-drills-only"
HOST_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


def binary() -> str:
    """The `weft` that the command line names."""
    if len(sys.argv) < 2:
        sys.exit(f"usage: {sys.argv[0]} PATH/TO/weft")
    return str(Path(sys.argv[1]).resolve())


@contextmanager
def project(files: dict[str, str]) -> Iterator[Path]:
    """A temporary folder with these files, by paths such as `weft.toml` and `scripts/hello.rhai`."""
    with tempfile.TemporaryDirectory(prefix="weft-drill-") as name:
        for path, text in files.items():
            write(Path(name) / path, text)
        yield Path(name)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@dataclass
class Running:
    process: subprocess.Popen[str]

    def memory(self) -> int:
        """Resident bytes."""
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * resource.getpagesize()

    def peak_memory(self) -> int:
        """The most resident bytes that it has had."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10

    def cpu_seconds(self) -> float:
        # The id of its clock, as `clock_getcpuclockid` makes it. /proc counts only hundredths of a second.
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def pin(self, core: int) -> None:
        for thread in os.listdir(f"/proc/{self.process.pid}/task"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), {core})


@dataclass
class Host(Running):
    url: str
    admin_url: str

    @property
    def address(self) -> tuple[str, int]:
        name, port = self.url.removeprefix("http://").split(":")
        return name, int(port)


def serve(folder: Path, *options: str) -> AbstractContextManager[Host]:
    return start([binary(), "serve", *options], folder)


@contextmanager
def start(command: list[str], folder: Path) -> Iterator[Host]:
    """`weft serve` or `weft demo` in that folder, on free ports. Its log goes to `weft.log` there."""
    ports = {"WEFT_LISTEN": "127.0.0.1:0", "WEFT_ADMIN": "127.0.0.1:0"}
    environment = os.environ | ports | {"WEFT_ADMIN_TOKEN": TOKEN, "TMPDIR": str(folder)}
    with (folder / "weft.log").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=log, text=True)
    try:
        urls: dict[str, str] = {}
        for line in process.stdout or []:
            name, _, url = line.strip().partition(" on ")
            urls[name] = url
            if {"serving", "admin"} <= urls.keys():
                break
        else:
            sys.exit(f"weft did not start:\n{(folder / 'weft.log').read_text()}")
        yield Host(process, urls["serving"], urls["admin"])
    finally:
        process.kill()
        process.wait()


@contextmanager
def backend() -> Iterator[str]:
    """The URL of the benchmark's backend (tests/bench/README.md), which is built if need be."""
    target = BENCH.parents[1] / "target/bench-backend"
    subprocess.run(
        ["cargo", "build", "--quiet", "--release", "--target-dir", target], cwd=BENCH / "backend", check=True
    )
    port = free_port()
    process = subprocess.Popen([target / "release/bench-backend", str(port)])
    try:
        wait_until("the backend listens", lambda: fetch(f"http://127.0.0.1:{port}/_calls")[0] == 200)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def etcd(members: int) -> Iterator[tuple[list[str], list[Running]]]:
    """A cluster with etcd's default timing: its endpoints, and its members."""
    urls, peers = ([f"http://127.0.0.1:{free_port()}" for _ in range(members)] for _ in range(2))
    cluster = ",".join(f"m{index}={peer}" for index, peer in enumerate(peers))
    running = []
    with project({}) as folder:
        try:
            for index, (url, peer) in enumerate(zip(urls, peers, strict=True)):
                command = f"""etcd --name m{index} --initial-cluster {cluster} --listen-client-urls {url}
                    --advertise-client-urls {url} --listen-peer-urls {peer} --initial-advertise-peer-urls {peer}"""
                running.append(
                    Running(subprocess.Popen(command.split(), cwd=folder, stderr=subprocess.DEVNULL, text=True))
                )
            wait_until("etcd is healthy", lambda: all(fetch(f"{url}/health")[0] == 200 for url in urls))
            yield urls, running
        finally:
            for member in running:
                member.process.kill()
                member.process.wait()


def fetch(url: str, body: bytes | None = None) -> tuple[int, bytes]:
    """The status, which is 0 if there was no answer, and the body. A request's body is JSON."""
    request = urllib.request.Request(url, body, {"content-type": "application/json"} if body else {})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except OSError:
        return 0, b""


@dataclass
class Load:
    requests: int
    errors: int
    """Answers other than 2xx, and connections that failed."""
    seconds: float
    p50_ms: float
    p99_ms: float


def load(url: str, paths: list[str], connections: int, seconds: int) -> Load:
    """Runs wrk over these paths in turn."""
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "15s", "-s", str(BENCH / "rig/load.lua")]
    requests = "\0".join(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n" for path in paths)
    with project({"requests": requests}) as folder:
        command += [url, "--", str(folder / "requests")]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    totals = json.loads(output.splitlines()[-1])
    return Load(totals["requests"], totals["errors"], totals["micros"] / 1e6, totals["p50"] / 1e3, totals["p99"] / 1e3)


@contextmanager
def on_load_core() -> Iterator[None]:
    """Keeps the processes that are started within it off the host's core, as the benchmark does."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {LOAD_CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@dataclass
class Target:
    server: Running
    url: str
    paths: list[str]

    def cost(self, connections: int = 32) -> float:
        """Microseconds of the server's processor time for each request, in one second of load."""
        self.server.pin(HOST_CORE)
        before = self.server.cpu_seconds()
        with on_load_core():
            result = load(self.url, self.paths, connections, seconds=1)
        if result.errors:
            sys.exit(f"MISSED: {result.errors} errors on {self.url}{self.paths[0]}")
        return (self.server.cpu_seconds() - before) / result.requests * 1e6


def compare(first: Target, second: Target, rounds: int) -> tuple[float, float, float]:
    """The cost of each, and the first's over the second's. A machine's speed drifts, so each ratio is of two loads that
    follow each other, and all three figures are medians."""
    costs = [
        [first.cost(), second.cost()] if turn % 2 else [second.cost(), first.cost()][::-1] for turn in range(rounds)
    ]
    return median(a for a, _ in costs), median(b for _, b in costs), median(a / b for a, b in costs)


def wait_until(what: str, holds: Callable[[], object], seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"MISSED: after {seconds} s it is not yet so that {what}")
        time.sleep(0.001)


def allow_many_files() -> None:
    """For this process and those that it starts."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class Verdict:
    """Prints each figure beside its criterion."""

    def __init__(self) -> None:
        self.missed = 0

    def check(self, holds: bool, figure: str) -> None:
        print(f"{'ok    ' if holds else 'MISSED'} {figure}", flush=True)
        self.missed += not holds

    def exit(self) -> None:
        sys.exit(1 if self.missed else 0)
