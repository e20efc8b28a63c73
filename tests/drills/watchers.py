#!/usr/bin/env python3
"""Runs 300 nodes on one etcd member, and shows what they cost it at rest and for each deploy."""

import sys
import time

import rig
from fleet import fleet, time_deploy

ROUNDS, REST = 5, 5


def main() -> None:
    verdict, nodes = rig.Verdict(), int(sys.argv[2]) if len(sys.argv) > 2 else 300
    with rig.etcd(members=1) as (endpoints, [member]), fleet(nodes, endpoints) as (_, hosts):
        before = member.cpu_seconds()
        time.sleep(REST)
        at_rest = (member.cpu_seconds() - before) / REST
        print(f"at rest, {nodes} nodes take {at_rest:.0%} of a core of etcd's, and {member.memory() >> 20} MiB")

        before, start = member.cpu_seconds(), time.monotonic()
        times = sorted(time_deploy(hosts, 1 + turn) for turn in range(ROUNDS))
        print(f"while deploying, they take {(member.cpu_seconds() - before) / (time.monotonic() - start):.0%}")
        figure = f"deploy to {nodes} nodes: median {times[ROUNDS // 2]:.0f} ms, worst {times[-1]:.0f} ms"
        verdict.check(times[-1] < 30_000, f"{figure} (within the default --timeout)")
    verdict.exit()


if __name__ == "__main__":
    main()
