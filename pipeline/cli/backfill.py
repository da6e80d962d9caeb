"""`optrace backfill`."""

import re
import sys
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING

import click

from pipeline.cli.ingest import announce
from pipeline.cli.options import feed_to_write, store_option
from pipeline.cli.stored_text import summarise
from pipeline.cli.terminal import Exit, progress_shown, say, warn
from pipeline.core.errors import OptraceError
from pipeline.core.feeds import checked_feed
from pipeline.core.phrases import counted
from pipeline.core.settings import Feed
from pipeline.core.times import now, parse_duration, parse_when
from pipeline.store import Store, open_store

if TYPE_CHECKING:
    from pipeline.operations.follow import Outcome

_GITHUB = "github:"
_EXAMPLES = """\b
Example: optrace backfill ../tt-torch --feed tt-torch
Example: optrace backfill github:tenstorrent/tt-xla --workflow schedule-nightly.yml --artifacts 'ttnn-mlir-*'"""


@click.command(epilog=_EXAMPLES)
@click.argument("arguments", metavar="[REPO]", nargs=-1)
@click.option("--path", metavar="DIR", help="Git: only pages in this folder. Default: wherever a commit has them.")
@click.option("--workflow", metavar="FILE", help="GitHub: the workflow's file in .github/workflows.")
@click.option("--artifacts", metavar="PATTERN...", multiple=True, help="GitHub: the artifacts' names, with * and ?.")
@click.option("--branch", metavar="NAME", help="GitHub: the branch. Default: the repository's default branch.")
@click.option("--since", metavar="WHEN", help="GitHub: only runs from this date on, or of the last 30d, say.")
@feed_to_write
@store_option
def backfill(
    arguments: tuple[str, ...],
    path: str | None,
    workflow: str | None,
    artifacts: tuple[str, ...],
    branch: str | None,
    since: str | None,
    feed: str,
    location: str | None,
) -> None:
    """Store the past runs of a git repository or of a GitHub Actions workflow.

    REPO is a checkout, a bare repository or a clone URL, and each commit that changed a trace page is a run. Or it
    is github:OWNER/REPO, and each completed workflow run is a run; that needs a token in GITHUB_TOKEN. Without REPO,
    the feed's settings in optrace.toml are used. A second call stores only what is new.
    """
    from pipeline.operations.follow import Follower  # Every command imports this module.

    store = open_store(location)
    declared = store.settings.feed(checked_feed(feed))
    # Click gives an option one value, so the patterns after the first arrive among the arguments.
    repos = [one for one in arguments if not artifacts or one.startswith(_GITHUB)]
    patterns = (*artifacts, *(one for one in arguments if one not in repos))
    if len(repos) > 1 or not (repos or declared.git or declared.github):
        raise click.UsageError("Give one REPO: a checkout, a clone URL, or with --artifacts, github:OWNER/REPO.")
    repo = repos[0] if repos else declared.git or f"{_GITHUB}{declared.github}"
    if repo.startswith(_GITHUB):
        if path:
            raise OptraceError("--path is for a git repository. Choose a workflow's pages with --artifacts.")
        followed = _workflow(repo.removeprefix(_GITHUB), workflow, patterns, branch, declared)
    elif workflow or patterns or branch or since:
        raise OptraceError("--workflow, --artifacts, --branch and --since are for github:OWNER/REPO.")
    else:
        followed = Feed(git=repo, path=path if repos else path or declared.path, model=declared.model)
    stored: list[datetime] = []
    try:
        with progress_shown() as progress:
            outcomes = Follower(store, feed, followed, progress=progress).backfill(_time(since) if since else None)
            status = _report(outcomes, "commit" if followed.git else "workflow run", store, feed, stored)
    finally:
        # Also after an error, since the next backfill will not find these runs new.
        if stored:
            announce(store, feed, max(stored))
    sys.exit(status)


def _time(since: str) -> datetime:
    return now() - parse_duration(since) if re.fullmatch(r"(?i)[\d.]+ ?[mhdw]", since.strip()) else parse_when(since)


def _workflow(repository: str, file: str | None, patterns: tuple[str, ...], branch: str | None, declared: Feed) -> Feed:
    """What the flags leave out comes from the feed's settings, if those are for this repository."""
    defaults = declared if (declared.github or "").lower() == repository.lower() else Feed()
    file, patterns = file or defaults.workflow, patterns or defaults.artifacts
    if not (repository and file and patterns):
        raise OptraceError(
            "github:OWNER/REPO needs --workflow and --artifacts, as in --workflow nightly.yml --artifacts 'reports-*'."
        )
    branch = branch or defaults.branch
    return Feed(github=repository, workflow=file, artifacts=patterns, branch=branch, model=declared.model)


def _report(outcomes: Iterable["Outcome"], unit: str, store: Store, feed: str, stored: list[datetime]) -> Exit:
    """Adds the time of each run to `stored`."""
    from pipeline.sources import Notice, Skipped

    new = replaced = skipped = 0
    is_partial = False
    for outcome in outcomes:
        if isinstance(outcome, Notice):
            warn(outcome.text)
            is_partial |= outcome.leaves_gap
        elif isinstance(outcome, Skipped):
            warn(f"skipped {outcome.what}: {outcome.reason}")
            skipped += outcome.count
            is_partial |= outcome.is_transient
        else:
            stored.append(outcome.manifest.run_at)
            is_partial |= not summarise(outcome)
            new, replaced = new + (not outcome.replaced), replaced + outcome.replaced
    updated = f", updated {replaced:,}" if replaced else ""
    say(f"Stored {counted(new, f'new {unit}')}{updated}" + (f", and skipped {skipped:,}." if skipped else "."))
    if skipped and feed not in store.feeds():
        return Exit.REFUSED
    # What can never be read is skipped by every call, and must not fail a call that has nothing else to do.
    return Exit.PARTIAL if is_partial or (skipped and new + replaced) else Exit.DONE


COMMANDS = [backfill]
