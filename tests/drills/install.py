#!/usr/bin/env python3
"""Installs the last commit as a stranger would, from git and from `cargo package`'s output, and tries each binary.

It takes no argument, since it builds its own binaries: unoptimised ones, in target/install.
"""

import shutil
import subprocess
import tarfile
import tempfile
import tomllib
from pathlib import Path

import rig

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "target/install"


def run(folder: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def install(folder: Path, *source: str) -> Path:
    # Cargo takes its own checkouts never to change, so it would reuse what it built from an earlier commit.
    for fingerprint in TARGET.glob("debug/.fingerprint/weft-*"):
        shutil.rmtree(fingerprint)
    run(folder, "cargo", "install", "--quiet", "--debug", "--locked", "--target-dir", TARGET, "--root", folder, *source)
    return folder / "bin/weft"


def from_git(folder: Path) -> Path:
    commit = run(ROOT, "git", "rev-parse", "HEAD").strip()
    return install(folder, "--git", ROOT.as_uri(), "--rev", commit, "weft")


def from_package(folder: Path) -> Path:
    sources = folder / "sources"
    run(folder, "git", "clone", "--quiet", ROOT, sources / "clone")
    # Installing builds it, which is all that verifying does.
    run(sources / "clone", "cargo", "package", "-q", "--workspace", "--locked", "--no-verify", "--target-dir", TARGET)
    version = tomllib.loads((sources / "clone/Cargo.toml").read_text())["workspace"]["package"]["version"]
    shutil.rmtree(sources / "clone")
    weft, library = sources / f"weft-{version}", sources / f"weft-host-api-{version}"
    for crate in weft, library:
        with tarfile.open(TARGET / f"package/{crate.name}.crate") as archive:
            archive.extractall(sources, filter="data")
    # The library is in no registry, so the lock file has to learn where it is.
    patch = ["--config", f"patch.crates-io.weft-host-api.path='{library}'"]
    run(weft, "cargo", "update", "--quiet", "weft-host-api", *patch)
    binary = install(folder, "--path", str(weft), *patch)
    shutil.rmtree(sources)
    return binary


def try_out(weft: Path, folder: Path, verdict: rig.Verdict) -> None:
    with rig.start([str(weft), "demo"], folder) as host:
        row, console = rig.fetch(f"{host.url}/tv/row/1"), rig.fetch(f"{host.admin_url}/console/main.js")
        verdict.check(row[0] == 200 and row[1].count(b'"title"') == 10, "weft demo serves a row of ten videos")
        verdict.check(console[0] == 200, "weft demo serves the console")
    run(folder, weft, "init", "x")
    summary = run(folder / "x", weft, "test").splitlines()[-1]
    verdict.check(summary.endswith(" 0 failed") and not summary.startswith("0 "), f"weft init, weft test: {summary}")
    with rig.start([str(weft), "serve"], folder / "x") as host:
        status, body = rig.fetch(f"{host.url}/hello")
        verdict.check(status == 200 and b"Hello" in body, f"weft serve: {body.decode()}")


def main() -> None:
    verdict = rig.Verdict()
    for name, way in ("git", from_git), ("the package", from_package):
        print(f"From {name}:", flush=True)
        with tempfile.TemporaryDirectory() as root, rig.project({}) as elsewhere:
            try_out(way(Path(root)), elsewhere, verdict)
    verdict.exit()


if __name__ == "__main__":
    main()
