#!/usr/bin/env python3
"""Starts a node on 1,000 scripts in 50 apps, first with an empty state folder and then again."""

import time

import rig

APPS, SCRIPTS_PER_APP = 50, 20
CONFIG = """
[services.videos]
url = "http://127.0.0.1:{port}"
calls.get = {{ path = "/videos/{{id}}" }}
calls.similar = {{ path = "/similar/{{id}}" }}
"""
LIBRARY = "fn tile(video) { #{ id: video.id, title: video.title, art: video.images.small } }"
SCRIPT = """
import "_lib/tiles" as tiles;

const PAGE = NUMBER;

fn GET(req) { #{ page: PAGE } }

fn POST(req) {
    videos::similar(req.body.id)
        .flat_map(|found| found.ids)
        .take(10)
        .flat_map_ordered(|id| videos::get(id).map(|video| tiles::tile(video)).on_error_complete())
        .to_list()
        .map(|items| #{ page: PAGE, items: items })
}
"""


def main() -> None:
    verdict = rig.Verdict()
    paths = [f"app{app}/page{page}" for app in range(APPS) for page in range(SCRIPTS_PER_APP)]
    files = {f"scripts/{path}.rhai": SCRIPT.replace("NUMBER", str(number)) for number, path in enumerate(paths)}
    config = CONFIG.format(port=rig.free_port())
    with rig.project(files | {"scripts/_lib/tiles.rhai": LIBRARY, "weft.toml": config}) as root:
        for kind in ("first start", "restart"):
            start = time.monotonic()
            with rig.serve(root) as host:
                is_up = rig.fetch(f"{host.url}/{paths[-1]}")[0] == 200
                seconds = time.monotonic() - start
                verdict.check(is_up and seconds < 2, f"{kind}: {seconds:.2f} s until an answer (under 2)")
                served = sum(rig.fetch(f"{host.url}/{path}")[0] == 200 for path in paths)
                verdict.check(served == len(paths), f"{served} of {len(paths)} answer, in {host.memory() >> 20} MiB")
    verdict.exit()


if __name__ == "__main__":
    main()
