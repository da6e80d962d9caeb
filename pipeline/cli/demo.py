"""`optrace demo`: the Dagster job, on made-up nights or on one real source."""

import sys
from datetime import timedelta

import click

from pipeline.cli.options import answer, command
from pipeline.cli.terminal import Exit, progress_shown, say, width
from pipeline.core.errors import OptraceError
from pipeline.core.feeds import DEFAULT_FEED
from pipeline.core.phrases import counted
from pipeline.core.settings import Feed
from pipeline.core.times import now, parse_when
from pipeline.sources import samples
from pipeline.store import layout, open_store

_MARKS = "from marks where target = {}"


@command("demo --store demo-store")
@click.option("--source", metavar="SOURCE", help="A real source instead, stored in the feed 'default'.")
def demo(source: str | None, location: str | None) -> None:
    """Run the Dagster job over made-up nights.

    They are served on loopback and stored in the feed 'demo'. It ends with the triage of the last night.
    """
    from assets.demo import run_job
    from pipeline.outputs.document import render
    from pipeline.outputs.triage import page_of, triage_of
    from pipeline.sources.fetch import when_of

    store = open_store(location)
    last = ((source and when_of(source)) or now()).date()
    if last > now().date():
        raise OptraceError(f"The date in the source's name, {last}, has not come yet.")
    days = [last - timedelta(back) for back in reversed(range(1 if source else samples.NIGHTS))]
    name = DEFAULT_FEED if source else samples.FEED
    subject = "the source" if source else f"{len(days)} made-up nights"
    say(f"Running the Dagster job on {subject}, into {store.root}")
    with progress_shown() as progress:
        results = run_job(store, name, Feed(source=source or samples.SOURCE, start=days[0]), days)
        for done, (day, result) in enumerate(zip(days, results, strict=True), 1):
            stored = result.asset_materializations_for_node(f"{name}__traces")[0].metadata
            counts = {key: value.value for key, value in stored.items() if isinstance(value.value, int)}
            failed = [check.check_name for check in result.get_asset_check_evaluations() if not check.passed]
            flags = f"  (flagged: {', '.join(failed)})" if failed else ""
            say(f"  {day}  {counted(counts['pages'], 'page')}, {counted(counts['dagster/row_count'], 'trace')}{flags}")
            # Before the last night, so that its report and its checks know of the mark.
            if done == len(days) - 1 and not answer(location, lambda one: one.rows(_MARKS, samples.MARKED_OP), name):
                store.put_mark(name, samples.MARKED_OP, "op", samples.MARK_REASON, None, None)
            if done < len(days):
                progress("Running nights", done, len(days))
    say(f"Report: {store.root}/{layout.REPORT.format(feed=name)}")
    found = answer(location, lambda snapshot: triage_of(snapshot, name, parse_when(str(stored["run_at"].value))), name)
    say("\n" + render(page_of(found), "text", width()))
    sys.exit(Exit.PARTIAL if counts["rejects"] or counts["missing_pages"] else Exit.DONE)
