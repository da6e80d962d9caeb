"""One account of each of the real ATen runs, wherever it is told."""

import json
import re
from pathlib import Path

from pipeline.core.text import for_slack
from pipeline.outputs import alerts
from pipeline.outputs.diff import Diff
from pipeline.outputs.triage import as_json, triage_of
from pipeline.query import ask
from pipeline.store import open_store
from tests.outputs.report.pages import lists_of, part

WORSE = ("regressed", "newly failing", "another cause")


def test_triage_diff_the_alert_and_the_report_hold_the_same_findings(aten_store_in_order, optrace, open_report):
    def account(snapshot, run):
        triage = triage_of(snapshot, "default", run, for_json=True)
        found, rows = triage.findings, []
        if found.run_before:
            columns, cells = Diff(snapshot, found.run_before, found.run).table(is_complete=True)
            rows = [dict(zip(columns, row, strict=True)) for row in cells]
        return json.loads(as_json(triage)), rows, alerts.message_of(found, triage.news, found.new_gaps)

    def accounts(snapshot):
        return [account(snapshot, run["run_at"]) for run in snapshot.rows("from runs order by run_at")]

    told = ask(open_store(aten_store_in_order), accounts, "default")
    optrace("report", "--out", "aten.html", "--store", aten_store_in_order)
    page = open_report("", Path("aten.html"))
    for triage, differences, message in told:
        news = {one["incident_id"] for one in triage["news"]}
        breaks = {row["config_id"] for one in triage["news"] + triage["known"] for row in one["breaks"]}
        worse = {row["config_id"] for row in differences if row["change"] in WORSE}
        # A relapse that is no news is only counted, and so are the failures of the first run with verdicts.
        counted = sum(one["relapsed"] for one in triage["still_open"] + triage["never_broke"])
        counted += sum(one["subjects"] for one in triage["never_broke"] if one["run_at"] == triage["run_at"])
        assert (breaks - worse, len(worse - breaks)) == (set(), counted), triage["run_at"]
        new_gaps = {gap["incident_id"] for gap in triage["gaps"] if gap["is_news"]}
        assert set(re.findall(r"(?m)^`([0-9a-f]{12})  ", message)) == news | new_gaps
        assert for_slack(triage["headline"])[:250] in message
        page.go(f"run={triage['run_at']}")
        assert (page.text("h1"), page.lists()) == (triage["headline"], lists_of(triage))
        page.go(f"run={triage['run_at']}&change=fixed")
        fixed = {row["config_id"] for row in differences if row["change"] == "fixed"}
        assert set(page.linked(part("Configs"), "config")) == fixed
        for one in triage["news"]:
            if one["run_at"] == triage["run_at"]:
                page.go(f"incident={one['incident_id']}")
                assert sorted(page.linked(part("What broke"), "config")) == one["config_ids"]
    assert len(told) == 28
    assert all(sum(bool(triage[name]) for triage, *_ in told) >= 5 for name in ("news", "still_open", "recovered"))
    page.go("config=d6bcfa55")
    results = {run[:10]: result for run, result, _ in page.rows("section:not([data-part])")}
    days = ("2025-04-24", "2025-04-28", "2025-05-05", "2025-05-12")
    assert [results[day] for day in days] == ["fail -0.0101", "fail 0.9572", "fail 0.9713", "fail 0.9670"]
