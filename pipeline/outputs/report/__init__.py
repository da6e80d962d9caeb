"""One HTML file that needs no server and no network.

`gathering` reads the queries in `tables/` and adds what the triage says of each run. `page/` draws both.
"""

import gzip
from base64 import b64encode
from pathlib import Path

import jinja2
import msgspec

from pipeline.core.times import now
from pipeline.outputs.report.gathering import Feed, gather
from pipeline.query import ask
from pipeline.store import Store

_PAGE = Path(__file__).with_name("page")


def render_report(store: Store, feed: str | None = None) -> bytes:
    return as_html(ask(store, gather, feed)).encode()


def as_html(feeds: dict[str, Feed]) -> str:
    # A file cannot import its neighbours, so an import map gives the browser each module as an address.
    modules = {
        f"report/{path.name}": f"data:text/javascript;base64,{b64encode(path.read_bytes()).decode()}"
        for path in sorted(_PAGE.glob("*.js"))
    }
    data = gzip.compress(msgspec.json.encode(list(feeds.items())), compresslevel=6, mtime=0)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return environment.get_template("report.html").render(
        feeds=feeds, modules=modules, data=b64encode(data).decode(), made_at=now().replace(microsecond=0)
    )
