"""Everything that the page shows, as tables. Each is read once, for all feeds and runs.

A row that holds for several runs stands once, with its first run as `since` and the run after its last as `until`.
"""

from collections import defaultdict
from operator import itemgetter
from pathlib import Path
from typing import Any

from pipeline.core.text import shortened
from pipeline.outputs.findings import findings_of_all, grouped
from pipeline.outputs.report.told import Tables, told
from pipeline.outputs.repro import pytest_command, with_reproducer
from pipeline.outputs.wording import gist_of
from pipeline.query.snapshot import Snapshot

# Each table as its columns, which compress far better than its rows.
Feed = dict[str, dict[str, list[Any]]]

# The feeds share these. They keep a year under 10 MB, and quick to draw.
MOST_CONFIGS, MOST_NUMBERS, MOST_TRACES = 60_000, 1_200_000, 200_000
_MOST_REPRODUCERS, _LONGEST_ERROR = 300, 3000
_RUNS = ("run_at", "run_at_before")
# Within a stretch of runs that have the same row, the run's number and the row's number rise together.
_STRETCHES = """
    with numbered as (select own.* exclude (run_at), run from ({}) as own join places using (feed, run_at))
    select * exclude (run, stretch), min(run) as since, max(run) + 1 as until
    from (
        select *, run - row_number() over (partition by hash(*columns(* exclude (run))) order by run) as stretch
        from numbered
    )
    group by all order by all"""


def gather(snapshot: Snapshot) -> dict[str, Feed]:
    """The feed that ran last comes first."""
    if not (findings := findings_of_all(snapshot)):
        return {}
    tables = told(snapshot, findings)
    snapshot.keep("stored.spans", "stored.marked_spans")
    snapshot.rows(_query("places"), MOST_NUMBERS, MOST_TRACES)
    snapshot.rows(_query("subjects"), MOST_CONFIGS)
    places = snapshot.rows("from places order by feed, run")
    tables["runs"] = [run | place for run, place in zip(tables["runs"], places, strict=True)]
    tables["subjects"] = snapshot.rows("select * exclude (identity) from subjects order by signature, subject, target")
    for name in ("events", "failures", "measures", "grid", "models", "flaky", "commits"):
        tables[name] += snapshot.rows(_query(name))
    for name in ("ops", "causes", "blocked"):
        tables[name] = snapshot.rows(_STRETCHES.format(_query(name)))
    with snapshot.narrowed_to({run["run_at"] for run in places if run["has_details"]}):
        for name in ("uses", "calls", "times"):
            tables[name] = snapshot.rows(_STRETCHES.format(_query(name)))
        cases = snapshot.rows(_query("cases"))
    tables["cases"] = [row | {"command": pytest_command(row["command"])} for row in cases]
    with snapshot.narrowed_to({run["run_at"] for run in places if run["is_latest"]}):
        tables["suspects"] = snapshot.rows(_query("suspects"))
        if any("layout=tile" in row["tags"] for row in tables["uses"]):
            tables["padding"] = snapshot.rows(_query("padding"))
        for feed, own in grouped(tables["suspects"], itemgetter("feed")).items():
            found = with_reproducer(snapshot, str(feed), [row["subject"] for row in own[:_MOST_REPRODUCERS]])
            tables["reproducers"] += [{"feed": feed, "config_id": config_id} for config_id in sorted(found)]
    by_feed: dict[str, Tables] = defaultdict(dict)
    for name, rows in tables.items():
        for feed, own in grouped(rows, itemgetter("feed")).items():
            by_feed[str(feed)][name] = own
    names = sorted(by_feed, key=lambda name: by_feed[name]["runs"][-1]["run_at"], reverse=True)
    return {name: _as_columns(_with_errors(by_feed[name])) for name in names}


def _query(name: str) -> str:
    return (Path(__file__).with_name("tables") / f"{name}.sql").read_text(encoding="utf-8")


def _with_errors(tables: Tables) -> Tables:
    """Each error stands once. It keeps more than its gist only if one of the newest runs has it."""
    newest = next(run["run"] for run in tables["runs"] if run["has_details"])
    errors: dict[tuple[str, str | None], int] = {}
    for row in tables.get("failures", ()):
        if error := row["error"]:
            text = error if row["until"] > newest else gist_of(error)
            row["error"] = errors.setdefault((text, row["cause"]), len(errors))
        del row["cause"]
    rows = [
        {"words": (shortened(gist_of(text), 300), shortened(text.strip(), _LONGEST_ERROR), cause)}
        for text, cause in errors
    ]
    return tables | {"errors": rows} if rows else tables


def _as_columns(tables: Tables) -> Feed:
    """A run's time becomes its place among the runs, and a config or test its place among the subjects."""
    runs = {run["run_at"]: run["run"] for run in tables["runs"]}
    listed = enumerate(tables.get("subjects", ()))
    subjects = {(name, row["target"]): place for place, row in listed for name in (row["subject"], *row["names"])}
    feed: Feed = {}
    for table, rows in tables.items():
        columns = feed[table] = {name: list(map(itemgetter(name), rows)) for name in rows[0] if name != "feed"}
        columns |= {name: list(map(runs.get, columns[name])) for name in _RUNS if name in columns}
        if "subject" in columns and table != "subjects":
            columns["subject"] = list(map(subjects.get, zip(columns["subject"], columns["target"], strict=True)))
    return feed
