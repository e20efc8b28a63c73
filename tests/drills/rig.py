"""What the drills share: a project in a temporary folder, a running host, and a verdict."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

TOKEN = "a-root-token-for-the-drills-only"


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
class Host:
    process: subprocess.Popen[str]
    url: str
    admin_url: str

    @property
    def address(self) -> tuple[str, int]:
        name, port = self.url.removeprefix("http://").split(":")
        return name, int(port)

    def memory(self) -> int:
        """Resident bytes."""
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * resource.getpagesize()


@contextmanager
def serve(folder: Path, *options: str) -> Iterator[Host]:
    """`weft serve` in that folder, on free ports. Its log goes to `weft.log` there."""
    command = [binary(), "serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", *options]
    environment = os.environ | {"WEFT_ADMIN_TOKEN": TOKEN}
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
