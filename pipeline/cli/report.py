"""`optrace report`."""

from pathlib import Path

import click

from pipeline.cli.options import any_feed, store_option
from pipeline.cli.terminal import say
from pipeline.core.files import replace_file
from pipeline.store import open_store


@click.command(epilog="\b\nExample: optrace report --out report.html")
@click.option("--out", type=Path, metavar="FILE", required=True, help="The HTML file to write.")
@any_feed
@store_option
def report(out: Path, feed: str | None, location: str | None) -> None:
    """Write a report as one self-contained HTML file."""
    from pipeline.outputs.report import render_report

    content = render_report(open_store(location), feed)
    replace_file(out, content)
    # In a pipe, as with /dev/stdout, this line would become part of the report.
    if out.is_file():
        say(f"Wrote {out} ({len(content) / 1e6:.1f} MB).")


COMMANDS = [report]
