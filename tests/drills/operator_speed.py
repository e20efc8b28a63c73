#!/usr/bin/env python3
"""Times each operator per item on a million items, through `weft run`."""

import resource
import subprocess
import sys
from pathlib import Path

import rig

ITEMS = 1_000_000
MOST_NANOSECONDS = 1000
# Ten times the items may cost this much more for each, which allows for sorting, caches and noise.
MOST_GROWTH = 4

USES = Path(__file__).parents[2] / "host-api/tests/api/rx/conformance.txt"
# The conformance suite's uses of these wait on the clock for each item, or have too few items.
OTHER_USES = {
    "interval": "s.take_until(interval(100000))",
    "flat_map": "s.flat_map(|x| just(x))",
    "flat_map_ordered": "s.flat_map_ordered(|x| [x])",
    "delay": "s.delay(0)",
    "retry": "concat(s, error(`x`)).retry(0).on_error_complete()",
    "flat_map, waiting": "s.flat_map(|x| if x % 50000 == 0 { timer(1) } else { [x] })",
    "group_by, 200 keys": "s.group_by(|x| x % 200).flat_map(|g| g.count())",
    "to_map, all distinct": "s.to_map(|x| x)",
}
CONFIG = '[limits]\ncpu = "60s"\nmemory = "1GiB"\nrequest_timeout = "60s"\n'


def uses() -> dict[str, str]:
    rows = (line.split(" | ", 2) for line in USES.read_text().splitlines() if not line.startswith("#"))
    return {name.strip(): use for name, _, use in rows} | OTHER_USES


def seconds(folder: Path, items: int) -> float:
    """The processor time of one run."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [rig.binary(), "run", f"/op?n={items}"]
    ran = subprocess.run(command, check=False, cwd=folder, capture_output=True, text=True)
    if ran.returncode != 0:
        sys.exit(ran.stdout + ran.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def least_seconds(folder: Path, items: int) -> float:
    """Of three runs, since a shared machine can double the time of one."""
    return min(seconds(folder, items) for _ in range(3))


def main() -> None:
    verdict = rig.Verdict()
    for name, use in uses().items():
        script = f"fn pipeline(s) {{ {use} }}\nfn GET(req) {{ pipeline(from(0..parse_int(req.query.n))).count() }}"
        with rig.project({"weft.toml": CONFIG, "scripts/op.rhai": script}) as folder:
            start = least_seconds(folder, 0)
            few, many = (max(least_seconds(folder, items) - start, 0) * 1e9 / items for items in (ITEMS // 10, ITEMS))
        holds = many <= MOST_NANOSECONDS and many <= MOST_GROWTH * max(few, 30)
        verdict.check(holds, f"{name:24}{many:6.0f} ns an item ({few:.0f} at a tenth of the items)")
    verdict.exit()


if __name__ == "__main__":
    main()
