#!/usr/bin/env python3
"""Reloads an app 1,000 times under load: no request fails, none mixes two releases, and memory stays flat."""

import rig
from versions import Load, save, wait_for

RELOADS, WARM_UP = 1000, 200


def main() -> None:
    verdict = rig.Verdict()
    with rig.project({}) as root, rig.serve(root) as host:
        save(root, 0)
        wait_for([host], 0)
        load, memory = Load([host], connections=8), []
        for version in range(1, RELOADS + 1):
            save(root, version)
            wait_for([host], version)
            memory.append(host.memory())
        load.judge(verdict)
        early, late = (max(memory[end - 100 : end]) / 2**20 for end in (WARM_UP + 100, RELOADS))
        verdict.check(late - early < 5, f"{early:.0f} MiB after {WARM_UP + 100} reloads, {late:.0f} after {RELOADS}")
    verdict.exit()


if __name__ == "__main__":
    main()
