"""What a materialization shows: row counts, a schema and a preview."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import dagster as dg

from pipeline.core.escaping import for_markdown, shortened
from pipeline.core.page import Page
from pipeline.core.schema import TABLES, Column, columns, sql_type
from pipeline.outputs.diff import Diff
from pipeline.outputs.document import render
from pipeline.outputs.formats import markdown_lines
from pipeline.outputs.health import Finding
from pipeline.outputs.triage import Triage, page_of
from pipeline.query.snapshot import Row, Snapshot

_PREVIEW_ROWS = 10


def of_pages(pages: Sequence[Page]) -> dict[str, Any]:
    rows = [
        {"page": page.name, "page_bytes": page.size, "sha256": page.sha256, "reason": page.problem} for page in pages
    ]
    rows.sort(key=lambda row: (not row["reason"], -int(row["page_bytes"] or 0)))
    return _table(len(pages), columns("page page_bytes sha256 reason"), rows)


def of_traces(snapshot: Snapshot, feed: str, run_at: datetime) -> dict[str, Any]:
    (run,) = snapshot.rows("from runs where feed = {} and run_at = {}", feed, run_at)
    with snapshot.narrowed_to([run_at]):
        preview = snapshot.rows(
            "select op, config_id, [t.shape for t in inputs] as shapes, pcc, verdict, page, line from traces limit {}",
            _PREVIEW_ROWS,
        )
    counts = {name: run[name] for name in ("pages", "configs", "rejects", "missing_pages")}
    return _table(run["traces"], TABLES["traces"], preview) | counts | {"run_at": run_at.isoformat()}


def of_history(comparison: Diff | None, triage: Triage) -> dict[str, Any]:
    shown = columns("op config_id signature test target verdict_before verdict_after pcc_before pcc_after")
    flips = [*comparison.that("regressed"), *comparison.that("fixed")] if comparison else []
    counts = {change: comparison.counts[change] if comparison else 0 for change in ("regressed", "fixed", "lost")}
    rows = [{column.name: row[column.name] for column in shown} for row in flips]
    return (
        _table(len(flips), shown, rows) | counts | {"triage": dg.MetadataValue.md(render(page_of(triage), "markdown"))}
    )


def check_result(asset: dg.AssetKey, finding: Finding) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(**_of_finding(asset, finding))


def check_evaluation(asset: dg.AssetKey, finding: Finding) -> dg.AssetCheckEvaluation:
    """The form in which a sensor reports a check."""
    return dg.AssetCheckEvaluation(**_of_finding(asset, finding))


def _of_finding(asset: dg.AssetKey, finding: Finding) -> dict[str, Any]:
    return {
        "asset_key": asset,
        "check_name": finding.check,
        "passed": finding.passed,
        "severity": dg.AssetCheckSeverity.WARN,
        "description": for_markdown(shortened(finding.detail, 1000)) or None,
        "metadata": {"count": dg.MetadataValue.int(finding.count)},
    }


def _table(count: int, schema: Sequence[Column], rows: Sequence[Row]) -> dict[str, Any]:
    described = [dg.TableColumn(column.name, sql_type(column.type), column.description) for column in schema]
    preview = (
        markdown_lines(list(rows[0]), [list(row.values()) for row in rows[:_PREVIEW_ROWS]]) if rows else ["No rows."]
    )
    return {
        "dagster/row_count": count,
        "dagster/column_schema": dg.TableSchema(described),
        "preview": dg.MetadataValue.md("\n".join(preview)),
    }
