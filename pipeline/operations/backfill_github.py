"""Stores the past of a GitHub Actions workflow: one run for each completed workflow run, from its artifacts."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta

from pipeline.core.errors import OptraceError
from pipeline.core.page import Page
from pipeline.core.phrases import counted, first_few
from pipeline.core.progress import Progress, silent
from pipeline.core.settings import Feed
from pipeline.core.times import show_time
from pipeline.dialects.reading import FORMATS
from pipeline.operations.backfill_common import Notice, Outcome, Skipped, begin, store_or_skip
from pipeline.operations.ingest import Run, Stored
from pipeline.sources.files import Stager
from pipeline.sources.github import Workflow, listings
from pipeline.sources.github.api import Api, RateLimitError, open_api
from pipeline.sources.github.artifacts import artifacts_in, fetch_artifacts
from pipeline.sources.github.attempts import of_latest_attempts
from pipeline.sources.github.replies import Artifact, WorkflowRun
from pipeline.store import Store
from pipeline.store.records import Manifest

_TOKEN_VARIABLE = "GITHUB_TOKEN"
# GitHub lets a run be run again for 30 days.
_RERUN_PERIOD = timedelta(days=31)


def workflow_of(feed: Feed) -> Workflow:
    return Workflow(feed.github or "", feed.workflow or "", feed.artifacts, feed.branch)


def resume_time(store: Store, feed: str) -> datetime:
    """The time from which a feed that is followed can have new runs or re-runs."""
    start = datetime.combine(store.settings.feed(feed).start, time())
    return max([start, *(run.run_at - _RERUN_PERIOD for run in store.runs(feed))])


def state_of_runs(store: Store, feed: str, workflow: Workflow) -> str | None:
    """A text that changes when a run or a re-run completes. None if there is no run. No rate limit is waited for."""
    with open_api(workflow.repository, store.settings.token(feed, _TOKEN_VARIABLE), None) as api:
        runs = listings.latest_runs(api, workflow, listings.branch_of(api, workflow))
    return hashlib.sha256(" ".join(sorted(run.version for run in runs)).encode()).hexdigest() if runs else None


def backfill_github(
    store: Store, feed: str, workflow: Workflow, since: datetime | None = None, progress: Progress = silent
) -> Iterator[Outcome]:
    """Yields each run as it is stored, oldest first. Every run is committed alone, so a stop loses none."""
    with open_api(workflow.repository, store.settings.token(feed, _TOKEN_VARIABLE), progress) as api:
        branch = listings.branch_of(api, workflow)
        runs = listings.completed_runs(api, workflow, branch, since)
        yield from begin(store, feed, progress)
        backfill = _Backfill(store, feed, workflow, api, progress)
        for done, run in enumerate(runs):
            progress("Storing workflow runs", done, len(runs))
            if outcome := backfill.store(run):
                yield outcome
    if backfill.expired:
        yield Skipped(_named(backfill.expired), "The artifacts have expired.", count=len(backfill.expired))
    problem = workflow.unmatched(backfill.artifact_names) if runs else workflow.without_runs(branch, since)
    # A feed of weekly artifacts finds none on most days, which is no error once it has runs.
    if problem and len(backfill.unmatched) == len(runs) and feed not in store.feeds():
        raise OptraceError(problem)
    if problem:
        yield Notice(problem)
    elif backfill.unmatched:
        yield Notice(f"No artifact matches in {_named(backfill.unmatched)}.")
    yield from map(Notice, backfill.comparison_errors[:1])


class _Backfill:
    def __init__(self, store: Store, feed: str, workflow: Workflow, api: Api, progress: Progress) -> None:
        self._store, self._feed, self._workflow, self._api, self._progress = store, feed, workflow, api, progress
        stored, dropped = store.runs(feed), store.dropped(feed)
        self._times = {_id_in(run.link): run.run_at for run in stored if run.link}
        self._dropped = {(run.run_at.replace(microsecond=0), run.commit) for run in dropped}
        self._commits = {run.run_at: run.commit for run in stored} | {run.run_at: run.commit for run in dropped}
        # What is reported once, at the end.
        self.artifact_names: list[str] = []
        self.unmatched: list[WorkflowRun] = []
        self.expired: list[WorkflowRun] = []
        self.comparison_errors: list[str] = []

    def store(self, run: WorkflowRun) -> Stored | Skipped | None:
        run_at = self._times.get(_id_in(run.html_url))
        stored = self._store.manifest(self._feed, run_at) if run_at else None
        # One that has a time but no manifest was dropped after this backfill began.
        if not stored and (run_at or (run.run_at, run.head_sha) in self._dropped):
            return None
        pages = [page.as_page() for page in stored.pages] if stored else self._kept_pages(run)
        artifacts = self._artifacts(run, pages)
        if not artifacts and not stored:
            self.unmatched.append(run)
        elif not artifacts:
            return Skipped(_named([run]), "Its re-run has no matching artifact, so the earlier attempt stays stored.")
        elif not pages and all(artifact.expired for artifact in artifacts):
            self.expired.append(run)
        elif not stored or _is_outdated(pages, artifacts):
            return self._download_and_store(run, artifacts, pages, stored)
        return None

    def _artifacts(self, run: WorkflowRun, pages: Sequence[Page]) -> list[Artifact]:
        """An artifact that was downloaded before counts even if GitHub no longer lists it."""
        listed = [*artifacts_in(pages), *listings.artifacts_of(self._api, run)]
        self.artifact_names += [artifact.name for artifact in listed]
        downloaded = {page.artifact for page in pages}
        wanted = {one.id: one for one in listed if str(one.id) in downloaded or self._workflow.wants(one.name)}
        jobs = listings.jobs_of(self._api, run) if wanted and run.run_attempt > 1 else []
        return of_latest_attempts(run, list(wanted.values()), jobs)

    def _download_and_store(
        self, run: WorkflowRun, artifacts: Sequence[Artifact], known: Sequence[Page], stored: Manifest | None
    ) -> Stored | Skipped:
        with self._store.staging() as staging:
            pages = fetch_artifacts(self._api, artifacts, run.html_url, known, Stager(staging, FORMATS), self._progress)
            appended = [page for page in known if not page.artifact]
            origin = Run.of(stored) if stored else self._new_run(run)
            outcome = store_or_skip(self._store, origin, _named([run]), pages + appended, staging, "replace")
            if isinstance(outcome, Stored):
                self._commits[origin.run_at] = origin.commit
                if run.conclusion != "success":
                    outcome.warnings.extend(self._shortfalls(origin.run_at, artifacts))
            elif not stored and pages != known:
                # So that they are not downloaded again, and are there for a later reader when they have expired.
                day = run.run_at.date()
                others = [page for page in self._store.fetched(self._feed, day) or () if page.source != run.html_url]
                self._store.keep_fetch(self._feed, day, others + pages, staging)
        return outcome

    def _shortfalls(self, run_at: datetime, artifacts: Sequence[Artifact]) -> list[str]:
        """A job that died before it uploaded leaves no page that could be reported as missing."""
        before = self._store.manifest(self._feed, earlier) if (earlier := self._time_before(run_at)) else None
        had = artifacts_in(page.as_page() for page in before.pages) if before else []
        return self._workflow.shortfalls([one.name for one in artifacts], [one.name for one in had])

    def _time_before(self, run_at: datetime) -> datetime | None:
        return max((one for one in self._commits if one < run_at), default=None)

    def _kept_pages(self, run: WorkflowRun) -> list[Page]:
        """What an earlier backfill downloaded but could not store as a run."""
        return [
            page for page in self._store.fetched(self._feed, run.run_at.date()) or () if page.source == run.html_url
        ]

    def _new_run(self, run: WorkflowRun) -> Run:
        run_at = run.run_at
        while run_at in self._commits:  # GitHub counts whole seconds.
            run_at += timedelta(microseconds=1)
        new = Run(self._feed, run_at, run.head_sha, run.html_url)
        base = self._commits[earlier] if (earlier := self._time_before(run_at)) else None
        if base is None or base == run.head_sha:
            return replace(new, since_commit=base)
        try:
            return replace(new, since_commit=base, commits=listings.commits_between(self._api, base, run.head_sha))
        except RateLimitError:
            raise
        except OptraceError as error:
            cause = str(error).partition(". ")[0].rstrip(".")
            self.comparison_errors.append(
                f"The commits before {_named([run])} are not recorded. {cause}. "
                "Listing them needs the permission `contents: read`, and a history that no force push has changed."
            )
            return new


def _is_outdated(pages: Sequence[Page], artifacts: Sequence[Artifact]) -> bool:
    """Whether a job was run again, a pattern was added, or a download that failed may now succeed."""
    stored_ids = {page.artifact for page in pages if page.artifact}
    return stored_ids != {str(artifact.id) for artifact in artifacts} or any(page.is_transient for page in pages)


def _id_in(link: str) -> str:
    """A run's link ends in its id, which stays when the repository is renamed."""
    return link.rpartition("/")[2]


def _named(runs: Sequence[WorkflowRun]) -> str:
    if len(runs) == 1:
        return f"workflow run {runs[0].id} of {show_time(runs[0].run_at)}"
    return f"{counted(len(runs), 'workflow run')} ({first_few([str(run.run_at.date()) for run in runs[::-1]], 3)})"
