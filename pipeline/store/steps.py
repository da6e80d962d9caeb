"""What history says of two neighbouring runs: which configs differ, which began to fail, and the commits between."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.schema import PCC_DROP
from pipeline.core.vectors import literal, rows_where, table_of
from pipeline.store.parquet import SCHEMAS
from pipeline.store.records import DroppedRun, Manifest


@dataclass(frozen=True)
class RunResults:
    manifest: Manifest
    results: pa.Table
    failures: pa.Table


def steps_between(earlier: RunResults | None, later: RunResults) -> pa.Table:
    before, after = earlier.results if earlier else SCHEMAS["results"].empty_table(), later.results

    def step(rows: pa.Table, **values: Any) -> pa.Table:
        return table_of(
            SCHEMAS["steps"],
            rows,
            feed=later.manifest.feed,
            run_at=later.manifest.run_at,
            previous_run_at=earlier and earlier.manifest.run_at,
            **values,
        )

    place = pc.index_in(after["config_id"], before["config_id"])
    present = step(
        after,
        verdict_before=before["verdict"].take(place),
        verdict_after=after["verdict"],
        pcc_before=before["worst_pcc"].take(place),
        pcc_after=after["worst_pcc"],
    )
    # A little more than `pcc_drops` asks for, so that rounding is decided there alone.
    fell = pc.greater(pc.subtract(present["pcc_before"], present["pcc_after"]), PCC_DROP * 0.99)
    differs = pc.or_(
        pc.not_equal(present["verdict_before"], present["verdict_after"]).fill_null(True),
        pc.coalesce(fell, pc.not_equal(present["pcc_before"].is_valid(), present["pcc_after"].is_valid())),
    )
    gone = without_configs(before, after)
    absent = step(gone, verdict_before=gone["verdict"], pcc_before=gone["worst_pcc"])
    return pa.concat_tables([rows_where(present, differs), absent])


def onsets_in(run: RunResults, steps: pa.Table) -> pa.Table:
    """The failures of the configs that the steps turn to `fail`."""
    fails_after, failed_before = (pc.equal(steps[f"verdict_{side}"], literal("fail")) for side in ("after", "before"))
    began = steps["config_id"].filter(pc.and_not(fails_after, failed_before.fill_null(False)))
    rows = run.failures.filter(pc.is_in(run.failures["config_id"], began))
    return table_of(SCHEMAS["onsets"], rows, feed=run.manifest.feed, run_at=run.manifest.run_at)


def commits_between(
    earlier: Manifest | None, later: Manifest, dropped: Callable[[], Sequence[DroppedRun]]
) -> list[dict[str, Any]]:
    """A manifest has the commits since the run that came before it when it was stored, which may have changed."""
    if earlier is None:
        return []
    commits, since = later.commits, later.since_commit
    if since and since != earlier.commit:
        by_commit = {run.commit: run for run in dropped() if run.commits and run.run_at > earlier.run_at}
        while since != earlier.commit and (run := by_commit.pop(since, None)):
            commits, since = run.commits + commits, run.since_commit
    hashes = [commit for commit, _ in commits]
    if earlier.commit in hashes:
        commits = commits[hashes.index(earlier.commit) + 1 :]
    return [{"sequence": at, "commit": commit, "subject": text} for at, (commit, text) in enumerate(commits, 1)]


def without_configs(rows: pa.Table, others: pa.Table) -> pa.Table:
    """The rows of configs that the others lack."""
    if not rows.num_rows or not others.num_rows:
        return rows
    return rows_where(rows, pc.invert(pc.is_in(rows["config_id"], others["config_id"])))
