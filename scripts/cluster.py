"""`make cluster`: a backfill on two Celery workers, on loopback, compared with a local one.

The workers share only Redis, the S3 store and Dagster's storage in PostgreSQL. Both are killed in the middle of a
step: one loses its process, so that Dagster retries the run; the other dies whole, so that Redis redelivers.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dagster as dg

import pipeline
from assets.definitions import run_job
from pipeline.core.settings import Feed
from pipeline.core.times import now
from pipeline.core.work import silent
from pipeline.operations.upkeep import verify
from pipeline.sources import samples
from pipeline.store import Store, open_store
from scripts import servers

_CHECKOUT = Path(__file__).parents[1]
_REDELIVER_SECONDS = 10
# Any other file in Dagster's storage folder would be a step's output.
_LOGS = (".out", ".err", ".complete")
# What docs/deployment.md says to add to dagster.yaml.
CLUSTER_SETTINGS = """\
storage:
  postgres:
    postgres_url:
      env: DAGSTER_PG_URL
run_retries:
  enabled: true
  max_retries: 2
"""
PROGRAMS = ("postgres", "redis-server", "weed")
_CONFIG = f"""
store = "s3://{servers.BUCKET}/cluster"

[executor]
kind = "celery"
redeliver_after_seconds = {_REDELIVER_SECONDS}

[feeds.{samples.FEED}]
source = "{samples.SOURCE}"
"""
# What the web page's Backfill button sends. Dagster does not retry the runs of `dagster job backfill`.
_BACKFILL = """mutation { launchPartitionBackfill(backfillParams: {partitionNames: %s, selector: {
    partitionSetName: "%s_job_partition_set",
    repositorySelector: {repositoryName: "__repository__", repositoryLocationName: "optrace"}
}}) { __typename } }"""
_QUESTIONS = (
    "select * exclude (load_id) from traces",
    *(f"from {view}" for view in ("results", "regressions", "fixes", "flaky", "coverage", "failure_causes")),
)


@dataclass(frozen=True)
class Outcome:
    answers: list[list[Any]]
    local_answers: list[list[Any]]
    workers_used: set[str]
    retried_runs: int
    problems: list[str]
    run_storage: str
    reports_drawn_by_days: int
    files_passed_locally: list[Path]


def backfill_mutation(feed: str, days: list[date]) -> str:
    return _BACKFILL % (json.dumps([str(day) for day in days]), feed)


def reports_drawn(instance: dg.DagsterInstance, feed: str) -> list[dg.EventLogRecord]:
    """The materializations of a feed's report that did not defer it."""
    records = instance.fetch_materializations(dg.AssetKey([feed, "report"]), 1000).records
    return [one for one in records if one.asset_materialization and "bytes" in one.asset_materialization.metadata]


def hurried(settings: str) -> str:
    """The text of a dagster.yaml, changed so that the daemon looks at its runs more often."""
    polling = settings.replace("poll_interval_seconds: 30", "poll_interval_seconds: 3")
    return f"{polling}run_queue:\n  dequeue_interval_seconds: 1\n"


def demonstrate(folder: Path, days: list[date]) -> Outcome:
    home = folder / "dagster"
    home.mkdir(parents=True)
    (home / "dagster.yaml").write_text(hurried((_CHECKOUT / "dagster.yaml").read_text()) + CLUSTER_SETTINGS)
    (folder / "optrace.toml").write_text(_CONFIG)
    with ExitStack() as stack:
        s3 = stack.enter_context(servers.seaweedfs(folder / "s3"))
        shared = s3.environment | {
            "OPTRACE_BROKER_URL": stack.enter_context(servers.redis(folder / "redis")),
            "DAGSTER_PG_URL": stack.enter_context(servers.postgres(folder / "postgres")),
            "OPTRACE_CONFIG": str(folder / "optrace.toml"),
            "DAGSTER_HOME": str(home),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_CHECKOUT), os.environ.get("PYTHONPATH")])),
        }
        stack.enter_context(patch.dict(os.environ, shared))
        instance = stack.enter_context(dg.DagsterInstance.get())
        remote = open_store(f"s3://{servers.BUCKET}/cluster")

        def start(name: str, program: str, *arguments: str) -> subprocess.Popen[bytes]:
            own = os.environ | {"TMPDIR": stack.enter_context(tempfile.TemporaryDirectory())}
            command = [str(Path(sys.executable).with_name(program)), *arguments]
            return stack.enter_context(servers.running(command, folder / name, own))

        def start_worker(name: str) -> subprocess.Popen[bytes]:
            return start(
                name, "celery", "-A", "assets.cluster:worker", "worker", "--concurrency=1", f"-n{name}@loopback"
            )

        workspace = ("--workspace", str(_CHECKOUT / "workspace.yaml"))
        # Before the daemon starts, since it looks for backfills only twice a minute.
        start("launcher", "dagster-graphql", *workspace, "--text", backfill_mutation(samples.FEED, days)).wait()
        start("daemon", "dagster-daemon", "run", *workspace)
        s3.start()
        # While the lock is held, each worker waits in the middle of its first step.
        with remote.storage.lock():
            workers = {name: start_worker(name) for name in ("first", "second")}
            servers.wait_for("both workers", lambda: len(_step_processes(instance)) == len(workers), 300)
            step_process = _step_processes(instance)["first"]
            if os.getpgid(step_process) != workers["first"].pid:
                raise RuntimeError(f"Process {step_process} is not part of the first worker.")
            os.kill(step_process, signal.SIGKILL)
            servers.kill(workers["second"])
        # A worker looks for overdue steps when it starts. The local backfill fills the time until there is one.
        overdue_at = time.monotonic() + _REDELIVER_SECONDS
        local = _local_backfill(folder / "local", days)
        time.sleep(max(0, overdue_at - time.monotonic()))
        start_worker("third")
        succeeded = dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS])
        servers.wait_for("the backfill", lambda: instance.get_runs_count(succeeded) >= len(days), 600)
        day_runs = {run.run_id for run in instance.get_runs(dg.RunsFilter(job_name=f"{samples.FEED}_job"))}
        return Outcome(
            _answers(remote),
            _answers(local),
            set(_step_processes(instance)),
            sum(bool(run.parent_run_id) for run in instance.get_runs()),
            verify(remote, silent).problems,
            type(instance.run_storage).__name__,
            sum(record.run_id in day_runs for record in reports_drawn(instance, samples.FEED)),
            [path for path in (home / "storage").rglob("*") if path.is_file() and path.suffix not in _LOGS],
        )


def _local_backfill(folder: Path, days: list[date]) -> Store:
    store = open_store(folder)
    with patch.dict(os.environ, DAGSTER_HOME=""):
        list(run_job(store, samples.FEED, Feed(source=samples.SOURCE), days))
    return store


def _step_processes(instance: dg.DagsterInstance) -> dict[str, int]:
    """The process id in which each worker last took a step."""
    found = {}
    for run in instance.get_runs():
        worker_of = {}
        for event in (entry.dagster_event for entry in instance.all_logs(run.run_id)):
            if event and event.is_engine_event and (worker := event.engine_event_data.metadata.get("Celery worker")):
                worker_of[event.step_key] = str(worker.value).partition("@")[0]
            elif event and event.is_step_start and event.pid:
                found[worker_of[event.step_key]] = event.pid
    return found


def _answers(store: Store) -> list[list[Any]]:
    with pipeline.connect(store.root) as connection:
        return [connection.execute(f"from ({question}) order by all").fetchall() for question in _QUESTIONS]


def main() -> None:
    if lacking := [name for name in PROGRAMS if not shutil.which(name)]:
        sys.exit(f"This needs {' and '.join(lacking)} on PATH. See docs/deployment.md.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = _CHECKOUT / ".cluster"
    shutil.rmtree(folder, ignore_errors=True)
    days = [now().date() - timedelta(back) for back in (3, 2, 1, 0)]
    print(f"Backfilling {len(days)} made-up nights on two workers, and killing both. Logs are in {folder}.")
    outcome = demonstrate(folder, days)
    agree = outcome.answers == outcome.local_answers and not outcome.problems
    print(f"Workers that ran steps: {', '.join(sorted(outcome.workers_used))}. Runs retried: {outcome.retried_runs}.")
    print(f"{len(outcome.answers[0]):,} traces and {len(outcome.answers[2])} regressions on S3:", end=" ")
    print("the same answers as a local backfill." if agree else f"NOT those of a local backfill. {outcome.problems}")
    sys.exit(not agree)


if __name__ == "__main__":
    main()
