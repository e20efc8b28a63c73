#!/usr/bin/env python3
"""Times each kind of save until it is served, and checks that a node with nothing to do does nothing."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import rig

ROUNDS, LIMIT_MS = 20, 100


def script(number: int) -> str:
    return f"fn GET(req) {{ {number} }}\n"


def git(folder: Path, *words: str) -> None:
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], cwd=folder, check=True)


def in_place(root: Path, number: int) -> str:
    rig.write(root / "scripts/plain/index.rhai", script(number))
    return "/plain"


def new_file(root: Path, number: int) -> str:
    rig.write(root / f"scripts/plain/new{number}/page.rhai", script(number))
    return f"/plain/new{number}/page"


def rename_over(root: Path, number: int) -> str:
    rig.write(root / "scripts/plain/.index.tmp", script(number))
    (root / "scripts/plain/.index.tmp").rename(root / "scripts/plain/index.rhai")
    return "/plain"


def same_size_and_mtime(root: Path, number: int) -> str:
    file = root / "scripts/plain/index.rhai"
    before = file.stat()
    file.write_text(script(number))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    return "/plain"


def copy_of_a_tree(root: Path, number: int) -> str:
    for page in range(20):
        rig.write(root / f"staging/tree/page{page}.rhai", script(number))
    subprocess.run(["cp", "-a", "staging/tree", "scripts"], cwd=root, check=True)
    return "/tree/page19"


def git_checkout(root: Path, number: int) -> str:
    git(root / "scripts/repo", "checkout", "-q", f"round{number % ROUNDS}")
    return "/repo"


def data_link_swap(root: Path, number: int) -> str:
    rig.write(root / f"scripts/..{number}/volume.rhai", script(number))
    (root / "scripts/..data_tmp").symlink_to(f"..{number}")
    (root / "scripts/..data_tmp").rename(root / "scripts/..data")
    return "/volume"


def deletion(root: Path, number: int) -> str:
    (root / f"scripts/doomed{number % ROUNDS}.rhai").unlink()
    return f"/doomed{number % ROUNDS}"


SAVES = [git_checkout, in_place, new_file, rename_over, same_size_and_mtime, copy_of_a_tree, data_link_swap, deletion]


def time_of(save: Callable[[Path, int], str], root: Path, host: rig.Host, number: int) -> float:
    url = host.url + save(root, number)
    start = time.monotonic()
    wanted = (lambda: rig.fetch(url)[0] == 404) if save is deletion else (lambda: rig.fetch(url)[1] == b"%d" % number)
    rig.wait_until(f"{save.__name__} is served", wanted)
    return (time.monotonic() - start) * 1000


def main() -> None:
    verdict = rig.Verdict()
    files = {f"scripts/doomed{number}.rhai": script(0) for number in range(ROUNDS)}
    with rig.project(files | {"scripts/repo/index.rhai": ""}) as root:
        git(root / "scripts/repo", "init", "-q")
        for number in range(ROUNDS):
            rig.write(root / "scripts/repo/index.rhai", script(1000 + number))
            for command in ("add .", "commit -qm next", f"tag round{number}"):
                git(root / "scripts/repo", *command.split())
        (root / "scripts/volume.rhai").symlink_to("..data/volume.rhai")
        with rig.serve(root) as host:
            for kind, save in enumerate(SAVES):
                times = sorted(time_of(save, root, host, 1000 * (kind + 1) + number) for number in range(ROUNDS))
                figure = (
                    f"{save.__name__.replace('_', ' ')}: median {times[ROUNDS // 2]:.0f} ms, worst {times[-1]:.0f} ms"
                )
                verdict.check(times[-1] < LIMIT_MS, f"{figure} (under {LIMIT_MS})")

            shutil.rmtree(root / "scripts")
            time.sleep(3)
            statuses = {rig.fetch(host.url + path)[0] for path in ("/plain", "/tree/page0", "/repo", "/volume")}
            verdict.check(statuses == {200}, "every app is still served after `rm -r` of the scripts folder")
            time_of(in_place, root, host, 1)
            time.sleep(2)
            before = host.cpu_seconds()
            time.sleep(5)
            spent = round(host.cpu_seconds() - before, 3)
            verdict.check(spent <= 0.02, f"5 idle seconds took {spent * 1000:.0f} ms of CPU (at most 20)")
    verdict.exit()


if __name__ == "__main__":
    main()
