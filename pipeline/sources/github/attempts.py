"""Which artifacts count when some of a workflow run's jobs were run again.

GitHub lists the artifacts of all attempts together, and does not say which job made which. A job's second attempt
often uses another name, since Tenstorrent puts the job's id or the time into it. An artifact goes only when another
takes its place, so a re-run that uploads nothing takes nothing away. Each takes the place of at most one:

1. the one with the same name;
2. or one that an earlier attempt of what may be the same job made, and whose name differs only in a time or an
   attempt's number, or the only one whose name differs only in an id;
3. or one whose job was certainly run again, and whose name differs only in words with digits.
"""

import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache, partial

from pipeline.sources.github.api import Artifact, Job, Step, WorkflowRun

_LONG_NUMBER = re.compile(r"\d{6,}")
_CHANGES_WITH_ATTEMPT = re.compile(r"(?i)(?<!\d)\d{13}(?!\d)|_run[0-9a-f]+(?=_)|attempt[-_]?\d+")
# GitHub's times are whole seconds, and come from several machines.
_CLOCK_ERROR = timedelta(seconds=2)
_UNKNOWN_TIME = datetime.min.replace(tzinfo=UTC)


class Attempts:
    def __init__(self, run: WorkflowRun, jobs: Sequence[Job]) -> None:
        self._jobs = [job for job in jobs if job.conclusion != "skipped"]
        self._replaced, self._restarts = _replaced(self._jobs), _restarts(run, self._jobs)
        self._makers = cache(partial(_possible_makers, jobs=self._jobs))

    def current(self, artifacts: Sequence[Artifact]) -> dict[Artifact, list[Artifact]]:
        """The artifacts that count, each with those whose place it took."""
        kept: dict[Artifact, list[Artifact]] = {}
        for artifact in sorted(artifacts, key=lambda artifact: (_made_at(artifact), artifact.id)):
            rivals = [one for one in kept if one.name == artifact.name]
            if not rivals and self._attempt_of(artifact):
                older = [one for one in kept if self._may_precede(one, artifact)]
                alike = [one for one in older if self._was_run_again(one) and _kind(one) == _kind(artifact)]
                rivals = _namesakes(artifact, older) or alike
            replaced = max(rivals, key=self._was_run_again, default=None)
            kept[artifact] = [*kept.pop(replaced), replaced] if replaced else []
        return kept

    def emptied(self, artifacts: Iterable[Artifact]) -> list[Job]:
        """The jobs that once uploaded, were run again in vain, and have no artifact now. A re-run can delete them."""
        have_some = {job.name for artifact in artifacts for job in self._makers(artifact)}
        steps = ((job.name, step) for job in self._jobs if job.id in self._replaced for step in job.steps)
        uploaded = {name for name, step in steps if _is_upload(step) and step.conclusion == "success"}
        latest = {job.name: job for job in self._jobs if job.id not in self._replaced}
        return [latest[name] for name in sorted(uploaded - have_some) if latest[name].conclusion != "success"]

    def _attempt_of(self, artifact: Artifact) -> int:
        return bisect(self._restarts, _made_at(artifact))

    def _was_run_again(self, artifact: Artifact) -> bool:
        return {job.id in self._replaced for job in self._makers(artifact)} == {True}

    def _may_precede(self, old: Artifact, new: Artifact) -> bool:
        before, after = self._makers(old), {job.name for job in self._makers(new)}
        may_be_one_job = not before or any(
            job.id in self._replaced and job.name in (after or {job.name}) for job in before
        )
        return may_be_one_job and self._attempt_of(old) < self._attempt_of(new)


def _replaced(jobs: Sequence[Job]) -> set[int]:
    """A new attempt also lists the jobs that it did not run again, under new ids but with their old times."""
    last_attempt = {job.name: job.run_attempt for job in sorted(jobs, key=lambda job: job.run_attempt)}
    current = {(job.name, job.started_at) for job in jobs if job.run_attempt == last_attempt[job.name]}
    return {job.id for job in jobs if (job.name, job.started_at) not in current}


def _restarts(run: WorkflowRun, jobs: Sequence[Job]) -> list[datetime]:
    """When each attempt after the first began."""
    first_attempts = {job.started_at: job.run_attempt for job in sorted(jobs, key=lambda job: -job.run_attempt)}
    starts: dict[int, datetime] = {run.run_attempt: run.run_started_at} if run.run_started_at else {}
    for started_at, attempt in first_attempts.items():
        if started_at:
            starts[attempt] = min(started_at, starts.get(attempt, started_at))
    return sorted(start for attempt, start in starts.items() if attempt > 1)


def _possible_makers(artifact: Artifact, jobs: Sequence[Job]) -> list[Job]:
    def was_running(one: Step) -> bool:
        start, end = one.started_at, one.completed_at
        return bool(start and end and start - _CLOCK_ERROR <= _made_at(artifact) <= end + _CLOCK_ERROR)

    numbers = set(map(int, re.findall(r"\d{3,}", artifact.name)))
    running = [job for job in jobs if was_running(job)]
    uploading = [job for job in running if any(was_running(step) and _is_upload(step) for step in job.steps)]
    return [job for job in jobs if job.id in numbers] or uploading or running


def _namesakes(artifact: Artifact, others: Sequence[Artifact]) -> list[Artifact]:
    def same_without(part: re.Pattern[str]) -> list[Artifact]:
        return [one for one in others if part.sub("", one.name) == part.sub("", artifact.name)]

    # The shards of one night can differ only in their job's id, so that proves nothing if there are several.
    but_for_an_id = same_without(_LONG_NUMBER)
    return same_without(_CHANGES_WITH_ATTEMPT) or (but_for_an_id if len(but_for_an_id) == 1 else [])


def _is_upload(step: Step) -> bool:
    return "upload" in step.name.lower()


def _kind(artifact: Artifact) -> list[str]:
    return [word for word in re.split(r"[\W_]+", artifact.name) if word.isalpha()]


def _made_at(artifact: Artifact) -> datetime:
    return artifact.created_at or _UNKNOWN_TIME
