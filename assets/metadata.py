"""What a materialization shows: row counts, a schema, a preview and its checks."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import dagster as dg

from assets.wiring import Result, Wiring
from pipeline.core.page import FetchRecord
from pipeline.core.schema import TABLES, Column, columns, sql_type
from pipeline.core.text import for_markdown, shortened
from pipeline.outputs import health
from pipeline.outputs.diff import compare
from pipeline.outputs.document import render
from pipeline.outputs.formats import markdown_lines
from pipeline.outputs.health import Finding
from pipeline.outputs.triage import page_of, triage_of
from pipeline.query.snapshot import Row, Snapshot

_PREVIEW_ROWS = 10


def of_pages(pages: Sequence[FetchRecord]) -> Result:
    rows = [
        {"page": page.name, "page_bytes": page.size, "sha256": page.sha256, "reason": page.problem} for page in pages
    ]
    rows.sort(key=lambda row: (not row["reason"], -int(row["page_bytes"] or 0)))
    return dg.MaterializeResult(metadata=_table(len(pages), columns("page page_bytes sha256 reason"), rows))


def of_traces(snapshot: Snapshot, wiring: Wiring, run_at: datetime) -> Result:
    (run,) = snapshot.rows("from runs where feed = {} and run_at = {}", wiring.name, run_at)
    with snapshot.narrowed_to([run_at]):
        preview = snapshot.rows(
            "select op, config_id, [t.shape for t in inputs] as shapes, pcc, verdict, page, line from traces limit {}",
            _PREVIEW_ROWS,
        )
    counts = {name: run[name] for name in ("pages", "configs", "rejects", "missing_pages")}
    shown = _table(run["traces"], TABLES["traces"], preview) | counts | {"run_at": run_at.isoformat()}
    return _result(wiring.key("traces"), shown, health.check_traces(snapshot, wiring.name, run_at))


def of_history(snapshot: Snapshot, wiring: Wiring, run_at: datetime | None) -> Result:
    """Of the latest run, unless one is named."""
    triage = triage_of(snapshot, wiring.name, run_at)
    found = triage.findings
    comparison = compare(snapshot, found.run_before, found.run) if found.run_before else None
    shown = columns("op config_id signature test target verdict_before verdict_after pcc_before pcc_after")
    flips = [*comparison.that("regressed"), *comparison.that("fixed")] if comparison else []
    counts = {change: comparison.counts[change] if comparison else 0 for change in ("regressed", "fixed", "lost")}
    rows = [{column.name: row[column.name] for column in shown} for row in flips]
    page = {"triage": dg.MetadataValue.md(render(page_of(triage), "markdown"))}
    page |= of_report(snapshot.store.settings.report_link(wiring.name, found.run["run_at"]))
    table = _table(len(flips), shown, rows)
    return _result(wiring.key("history"), table | counts | page, health.check_history(found, comparison))


def of_report(link: str | None) -> dict[str, Any]:
    return {"report": dg.MetadataValue.url(link)} if link else {}


def _result(asset: dg.AssetKey, metadata: dict[str, Any], findings: Iterable[Finding]) -> Result:
    checks = [dg.AssetCheckResult(**of_check(asset, finding)) for finding in findings]
    return dg.MaterializeResult(asset_key=asset, metadata=metadata, check_results=checks)


def of_check(asset: dg.AssetKey, finding: Finding) -> dict[str, Any]:
    """The fields of a step's `AssetCheckResult`, and of a sensor's `AssetCheckEvaluation`."""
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
