"""Commands that put questions to a store, and `mark`, which answers a triage."""

import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipeline.cli.options import answer, any_feed, chosen_settings, chosen_store, command, format_option, one_feed
from pipeline.cli.terminal import Exit, progress_shown, replace_file, say, warn, warn_of_each, width
from pipeline.core.errors import OptraceError, cause_of
from pipeline.core.settings import chosen_feed
from pipeline.core.text import counted, for_terminal
from pipeline.core.times import parse_when, show_time
from pipeline.store import Store

if TYPE_CHECKING:
    from pipeline.outputs.diff import Diff
    from pipeline.query.snapshot import Snapshot

# No date or commit starts with a dot or a slash, or ends in an extension.
_PLAINLY_A_PATH = re.compile(r"^[./]|://|(/|\.[a-z]{2,})$")
_REASONS_SHOWN = 5


@command("triage --format markdown --fail-on-new")
@click.argument("run", required=False)
@one_feed
@format_option("text", "markdown", "json", help="json cuts no list.")
@click.option("--fail-on-new", is_flag=True, help="Exit with 1 if the run has news, or a new gap that could hide some.")
@click.option("--fail-on-slowdown", is_flag=True, help="Exit with 1 if the run has a slowdown that is not marked.")
def triage(run: str | None, feed: str | None, format: str, fail_on_new: bool, fail_on_slowdown: bool) -> Exit:
    """Say what is new in a run, and whether it needs a person.

    RUN is a date, a time or a commit. By default it is the latest run.
    """
    from pipeline.outputs.document import render
    from pipeline.outputs.triage import as_json, page_of, triage_of

    found = answer(lambda snapshot: triage_of(snapshot, snapshot.only_feed(), run, format == "json"), feed)
    say(as_json(found) if format == "json" else render(page_of(found), format, width()))
    fails = (fail_on_new and found.findings.fails_the_gate) or (fail_on_slowdown and found.findings.slowdowns)
    return Exit.FOUND if fails else Exit.DONE


@command('mark ttnn.softmax --reason "A fix is in review" --until 2025-03-01')
@click.argument("target", metavar="OP|INCIDENT|CONFIG|TEST")
@click.option("--reason", metavar="TEXT", help="Why it is known. Required, except with --remove.")
@click.option("--ticket", metavar="URL", help="Where it is tracked.")
@click.option("--until", metavar="DATE", help="The last day whose runs the mark covers. Default: no end.")
@click.option("--remove", is_flag=True, help="Take back the target's marks.")
@click.option("--feed", metavar="NAME", help="Default: the feed that has the target.")
def mark(
    target: str, reason: str | None, ticket: str | None, until: str | None, remove: bool, feed: str | None
) -> None:
    """Record a failure, a slowdown or a gap as known.

    It is still listed, with the reason, but fails no gate and sends no alert. Another cause or a further
    slowdown is news again. The start of an id will do.
    """
    from pipeline.operations.upkeep import add_mark, remove_marks
    from pipeline.outputs.wording import describe_mark

    store = chosen_store()
    if remove:
        if reason or ticket or until:
            raise OptraceError("--remove takes no --reason, --ticket or --until.")
        for one in remove_marks(store, feed, target):
            say(for_terminal(f"Removed the mark on {one['target']} of feed {one['feed']}: {describe_mark(one)}"))
        return
    last_day = None if until is None else parse_when(until).date()
    with progress_shown() as progress:
        found, feed, earlier = add_mark(store, feed, target, reason or "", ticket, last_day, progress)
    name = found.name if found.op in (found.name, None) else f"{found.name} ({found.op})"
    say(for_terminal(f"Marked {found.kind} {name} of feed {feed}{f', until {last_day}' if last_day else ''}."))
    for one in earlier:
        warn(for_terminal(f"Its earlier mark is kept too: {describe_mark(one)}"), "note")
    if last_day and found.run_at and last_day < found.run_at.date():
        warn(f"The incident is of {found.run_at.date()}, so a mark until {last_day} does not cover it.")


@command("why aten.mean.dim --run 2024-11-25")
@click.argument("target", metavar="OP|INCIDENT|TEST")
@click.option("--run", metavar="RUN", help="A date, time or commit. Default: the incident's run, or the latest.")
@one_feed
@format_option("text", "json", help="json is one object, with the rule also as a SQL condition.")
def why(target: str, run: str | None, feed: str | None, format: str) -> None:
    """Look for a short rule that failing configs or tests meet and passing ones don't.

    The failures are an op's, an incident's, or those of the tests that fail as TEST does. They are compared with what
    passes in the same run. A rule is a lead, not a cause, and none is given where chance would do as well.
    """
    from pipeline.outputs.why import Explanation, explain_all, subject_of
    from pipeline.query.targets import find_target

    def question(snapshot: "Snapshot") -> Explanation:
        named = find_target(snapshot, target, ("op", "incident", "test"))
        return explain_all(snapshot, [subject_of(snapshot, named, run)])[0]

    explanation = answer(question, feed)
    say(json.dumps(explanation.as_json(), indent=2) if format == "json" else "\n".join(explanation.lines()))


@command("report --out report.html")
@click.option("--out", type=Path, metavar="FILE", required=True, help="The HTML file to write.")
@any_feed
def report(out: Path, feed: str | None) -> None:
    """Write a report as one self-contained HTML file."""
    from pipeline.outputs.report import render_report

    content = render_report(chosen_store(), feed)
    replace_file(out, content)
    # In a pipe, as with /dev/stdout, this line would become part of the report.
    if out.is_file():
        say(f"Wrote {out} ({len(content) / 1e6:.1f} MB).")


@command("diff old.mlir new.mlir", "diff 2025-02-14 2025-04-29 --format markdown")
@click.argument("base", required=False)
@click.argument("head", required=False)
@one_feed
@format_option("table", "markdown", "json", "csv", help="json and csv cut no list.")
@click.option(
    "--all", "is_complete", is_flag=True, help="List every config, and add the other changes to json and csv."
)
@click.option("--fail-on-regression", is_flag=True, help="Exit with 1 if a config regressed.")
@click.option("--fail-on-slowdown", is_flag=True, help="Exit with 1 if there is a slowdown that no mark covers.")
def diff(
    base: str | None,
    head: str | None,
    feed: str | None,
    format: str,
    is_complete: bool,
    fail_on_regression: bool,
    fail_on_slowdown: bool,
) -> Exit:
    """Say what changed between two files or two runs: verdicts, accuracy, coverage, graphs and measures.

    BASE and HEAD are files, folders or archives, which need no store. Or they are a feed's runs, by date, time or
    commit. One run is compared with the run before it. By default the last two runs are compared.
    """
    from pipeline.outputs.document import render, write_csv, write_json

    base, head = (None, base) if head is None else (base, head)
    found = _compared(base, head, feed)
    if is_data := format in ("csv", "json"):
        (write_csv if format == "csv" else write_json)(*found.table(is_complete), sys.stdout)
    else:
        page = found.page(is_complete)
        say(render(page if format == "markdown" else replace(page, warnings=[]), format, width()))
    for warning in found.warnings:
        warn(warning)
    if is_data and found.has_verdicts and not found.compared:
        warn(found.headline)
    if is_data and not is_complete and (found.workloads.model_changes or found.moves or found.benchmarks):
        warn("Changes of graphs and measures have rows only with --all.", "note")
    has_regressed, is_slower = found.counts["regressed"], any(move["is_news"] for move in found.moves)
    return Exit.FOUND if (fail_on_regression and has_regressed) or (fail_on_slowdown and is_slower) else Exit.DONE


def _compared(base: str | None, head: str | None, feed: str | None) -> "Diff":
    """Where the names fit both two runs and two paths, they mean the runs."""
    from pipeline.outputs.diff import diff_of
    from pipeline.query import ask

    settings = chosen_settings()
    is_plain = any(_PLAINLY_A_PATH.search(name or "") for name in (base, head))
    if base and head and (is_plain or os.path.lexists(base) or os.path.lexists(head)):
        from pipeline.operations.trial import are_runs, two_runs

        if is_plain or not are_runs(Store(settings), feed, (base, head)):
            with progress_shown() as progress, two_runs(settings, feed, (base, head), progress) as store:
                return ask(store, lambda snapshot: diff_of(snapshot, None, None, paths=(base, head)))
        warn(f"These are the store's runs. To compare the paths, write ./{base} ./{head}.", "note")
    return ask(Store(settings), lambda snapshot: diff_of(snapshot, base, head), feed)


@command("check results --base origin/main --format markdown")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@one_feed
@click.option("--base", metavar="RUN", help="A run, or a commit for the last run at or before it. Default: the latest.")
@click.option("--commit", metavar="SHA", help="The commit that was tested, so that its commits can be ranked.")
@click.option("--model", metavar="NAME", help="The model of these graphs or profiles. Default: from each file's name.")
@format_option("text", "markdown", "json", help="markdown suits a pull request's comment. json cuts no list.")
def check(
    sources: tuple[str, ...], feed: str | None, base: str | None, commit: str | None, model: str | None, format: str
) -> Exit:
    """Say whether a change's results are worse than the feed's, and store nothing.

    A SOURCE is what `ingest` takes, or one GitHub workflow run: its URL, or github:OWNER/REPO RUN_ID. It exits with 1
    if the change made something worse, if a file could not be read, or if nothing could be compared.
    """
    from pipeline.operations.trial import as_next_run
    from pipeline.outputs.check import Check
    from pipeline.outputs.document import render
    from pipeline.query import ask

    with (
        progress_shown() as progress,
        as_next_run(chosen_store(), feed, base, sources, commit, model, progress) as (store, feed),
    ):
        found = ask(store, Check, feed)
    if format == "text":
        say(render(found.page(), format, width()))
    else:
        say(found.as_json() if format == "json" else found.as_markdown())
    return Exit.DONE if found.passes else Exit.FOUND


@command("show f6ea0507")
@click.argument("name", metavar="CONFIG|TEST|MODEL|INCIDENT")
@any_feed
@format_option("text", "markdown", help="markdown is for pasting into a ticket.")
def show(name: str, feed: str | None, format: str) -> None:
    """Draw a config, a test or a model run by run, or describe an incident as a ticket.

    The start of an id will do if it is unique, and so will the end of a test's name, or its pytest node id.
    """
    from pipeline.outputs.show import describe

    say(answer(lambda snapshot: describe(snapshot, name, format, width()), feed))


# A query may open with a `--` comment, which is no option.
@command('sql "select op, count(*) from regressions group by op"', ignore_unknown_options=True)
@click.argument("query", required=False)
@format_option("table", "csv", "json", "markdown", help="json is one array of objects.")
def sql(query: str | None, format: str) -> None:
    """Run a query on the views.

    Without QUERY it opens a prompt, or reads standard input. `show tables` lists the views.
    """
    from pipeline.cli.shell import prompt, run_query

    store = chosen_store()
    if query is None and sys.stdin.isatty():
        prompt(store, format)
    else:
        run_query(store, sys.stdin.read() if query is None else query, format)


@command("views > views.sql && duckdb -init views.sql")
@click.option("--database", type=Path, metavar="FILE", help="Write them to this DuckDB file instead.")
def views(database: Path | None) -> None:
    """Print the SQL that sets up the views in any DuckDB."""
    import duckdb

    from pipeline.query import readable
    from pipeline.query.binder import exported_views

    store = chosen_store()
    script = exported_views(store, readable(store))
    if not database:
        print(script)
        return
    try:
        # Whatever else the file holds stays.
        with duckdb.connect(str(database), config={"storage_compatibility_version": "latest"}) as connection:
            connection.execute(f"begin; {script} commit;")
    except duckdb.Error as error:
        raise OptraceError(f"Cannot write the views to {database}: {cause_of(error)}") from None
    say(f"Wrote the views of {store.root} to {database}.")


@command("export repro f6ea0507 > repro.py")
@click.argument("name", metavar="CONFIG|TEST")
@click.option("--feed", metavar="NAME", help="Default: the only feed that has it, or the one named 'default'.")
@click.option("--cpu", is_flag=True, help="Print a script that runs only the reference, and prints its shape.")
def repro(name: str, feed: str | None, cpu: bool) -> None:
    """Print a script that runs one config, or the command that runs a test.

    CONFIG is a config_id, or a start of one that is unique. Its Python script compares the device with the CPU, and
    takes --cpu too. A test, or a config of a JUnit report, gets its pytest command.
    """
    from pipeline.outputs.repro import Reproducer, reproducer_of_test, reproducers_of
    from pipeline.outputs.sweep import SAFE_ID_PREFIX
    from pipeline.query.targets import find_target

    def question(snapshot: "Snapshot") -> Reproducer:
        named = find_target(snapshot, name if "::" in name else name.removeprefix(SAFE_ID_PREFIX), ("config", "test"))
        if named.kind != "config":
            return reproducer_of_test(snapshot, chosen_feed(named.feeds), named.name)
        return reproducers_of(snapshot, chosen_feed(named.feeds), [named.name], cpu)[named.name]

    found = answer(question, feed)
    what = f"Test {found.test}" if found.test else f"Config {found.config_id}"
    if found.script is None:
        raise OptraceError(f"{what} has no reproducer: {found.reason}.")
    if cpu and found.test:
        raise OptraceError(f"{what} is run by pytest, and has no reference to run alone. Leave out --cpu.")
    sys.stdout.write(found.script)


@command("export sweep --op ttnn.add --failing --format python > add.py")
@click.option("--op", metavar="OP", required=True, help="Such as ttnn.add.")
@one_feed
@click.option("--failing", is_flag=True, help="Only configs whose verdict is fail.")
@format_option("json", "python", help="python is a module for the sweep framework.")
@click.option("--run", metavar="WHEN", help="A run's date, time or commit. Default: the latest that has the op.")
@click.option("--all-runs", is_flag=True, help="Take the configs of every run of the feed.")
def sweep(op: str, feed: str | None, failing: bool, format: str, run: str | None, all_runs: bool) -> None:
    """Print an op's configs as parameters for tt-metal's sweeps."""
    from pipeline.outputs.sweep import sweep_of

    if run and all_runs:
        raise OptraceError("Give --run or --all-runs, not both.")
    found = answer(lambda snapshot: sweep_of(snapshot, op, failing, run, all_runs), feed)
    sys.stdout.write(found.as_python() if format == "python" else found.as_json())
    vectors, last = found.vectors, show_time(found.runs[-1])
    source = f"run {last}" if len(found.runs) == 1 else f"{len(found.runs):,} runs up to {last}"
    suites = counted(len(found.data["parameters"]), "suite")
    warn(f"{counted(len(vectors), 'vector')} in {suites}, from {source} of feed {found.data['feed']}.", "note")
    for warning in found.data["warnings"]:
        warn(warning)
    skipped = (f"skipped {one['config_id']}: {one['reason']}" for one in found.data["skipped"])
    warn_of_each(skipped, "see `skipped` in the output", _REASONS_SHOWN)
    if format == "python" and (invalid := [one for one in vectors if one["run"]["case"] is None]):
        warn(
            f"The module marks {counted(len(invalid), 'vector')} as invalid. "
            f"The first is {invalid[0]['config_id']}. {invalid[0]['run']['reason']}"
        )


export = click.Group("export", [repro, sweep], help="Turn stored configs into input for other tools.")
export.epilog = "Example: optrace export sweep --op ttnn.add"
