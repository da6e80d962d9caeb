"""What the assets `traces` and `history` report, for every kind of feed."""

import logging
from collections.abc import Callable
from datetime import datetime
from typing import ParamSpec

import dagster as dg

from assets import metadata
from assets.wiring import Result, Wiring
from pipeline.core.errors import OptraceError
from pipeline.outputs import health
from pipeline.outputs.diff import compare
from pipeline.outputs.triage import triage_of
from pipeline.query import ask
from pipeline.query.snapshot import Snapshot
from pipeline.store import Store

P = ParamSpec("P")


def log_alert(log: logging.Logger, send: Callable[P, str], *arguments: P.args, **options: P.kwargs) -> None:
    """A webhook that is down costs a warning, and never fails a step."""
    try:
        if outcome := send(*arguments, **options):
            log.info(outcome)
    except OptraceError as error:
        log.warning(str(error))


def traces_result(store: Store, wiring: Wiring, run_at: datetime) -> Result:
    def result(snapshot: Snapshot) -> Result:
        key, findings = wiring.key("traces"), health.check_traces(snapshot, wiring.name, run_at)
        return dg.MaterializeResult(
            asset_key=key,
            metadata=metadata.of_traces(snapshot, wiring.name, run_at),
            check_results=[metadata.check_result(key, one) for one in findings],
        )

    return ask(store, result, wiring.name)


def history_result(store: Store, wiring: Wiring, run_at: datetime | None) -> Result:
    """Of the latest run, unless one is named."""

    def result(snapshot: Snapshot) -> Result:
        triage = triage_of(snapshot, wiring.name, run_at)
        before = triage.findings.run_before
        comparison = compare(snapshot, before, triage.findings.run) if before else None
        findings = health.check_history(triage.findings, comparison)
        return dg.MaterializeResult(
            metadata=metadata.of_history(comparison, triage),
            check_results=[metadata.check_result(wiring.key("history"), finding) for finding in findings],
        )

    return ask(store, result, wiring.name)
