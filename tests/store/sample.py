"""Writes a small made-up store with a checkout's optrace, and packs it with that optrace's answers.

A release with a new format runs this once, and adds the archive to `ARCHIVES` in `test_upgrade.py`:

    python -m tests.store.sample . tests/store/format-3-in-use.tar.gz
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests import made_up
from tests import made_up_ci as ci
from tests.made_up import call, pages_of

# What Dagster's job leaves: a day that is fetched and not yet stored, and an alert that the webhook has not taken.
_AS_THE_JOB = """
import datetime, io, sys
from pipeline.core.page import Page
from pipeline.outputs.webhook import Alert, Queue
from pipeline.store import layout, open_store, records
store = open_store()
with store.staging() as staging:
    sha256, size = staging.keep(io.BytesIO(sys.argv[1].encode()))
    page = Page(name="ttnn.add.md", source="made-up", sha256=sha256, size=size)
    store.keep_fetch("ttnn", datetime.date(2025, 1, 9), [page], staging)
alert = Alert("made-up", ["one"], "A made-up alert", datetime.datetime(2025, 1, 9), datetime.datetime(2999, 1, 1))
store.storage.put({layout.ALERT_QUEUE.format(feed="ttnn"): records.encode(Queue([alert]))})
"""


def pages(day):
    """By feed. On the second day something breaks or slows in each."""
    is_bad = day > 1
    pcc = 0.5 if is_bad else 1.0
    crash = {"success": "False", "error_message": "Made-up crash in kernel 7"} if is_bad else {}
    other_crash = {"success": "False", "error_message": "Made-up lack of memory"} if is_bad else {}
    failure = ci.result("failure", "Made-up assertion") if is_bad else ""
    stablehlo = [["0", "Tensor<[1,3]>,<br>Tensor<[1,3]>,<br>", "ttnn.add", "aten::add.Tensor", "5"]]
    return {
        "ttnn": pages_of([call(1, pcc), call(2), call(3, 0.5 if day > 3 else 1.0)])
        | pages_of([call(1, pcc, op="ttnn.exp")], made_up.as_json, "json")
        | pages_of([call(1, pcc, op="ttnn.neg")], made_up.mdbook, "html")
        | pages_of([call(1, pcc, op="ttnn.abs")]),
        "ci": {
            "aten.add.Tensor.md": made_up.aten("aten.add.Tensor", [("Tensor<[1, 3]> self = ?", "Done", pcc)]),
            "stablehlo.add.md": "### stablehlo.add::ttnn.add\n"
            + made_up.pipe_table(["", "STABLE HLO Input Variations", "ttnn op", "Torch Name", "Status"], stablehlo),
            "report.json": made_up.op_by_op(
                {"op_name": "stablehlo.abs"} | crash, {"op_name": "stablehlo.sine"} | other_crash
            ),
            "report.xml": ci.report(ci.builder_case(result=failure, failure_stage="runtime" if is_bad else "success")),
            "ttnn_toy.mlir": ci.graph(ci.op(), *[ci.op("multiply")] * is_bad),
            "ops_perf_results_toy.csv": ci.profile(ci.kernel(ns=900_000 if is_bad else 100_000)),
        },
    }


def write(checkout, folder):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(checkout), "OPTRACE_STORE": "store"}
        command = [sys.executable, "-P", *map(str, arguments)]
        return subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True).stdout

    def optrace(*arguments):
        return python("-m", "pipeline", *arguments)

    for day in (1, 2, 3, 4):
        for feed, files in pages(day).items():
            if feed == "ttnn" or day < 3:
                made_up.write(folder / f"{feed}-{day}", files)
                optrace(
                    "ingest", f"{feed}-{day}", "--feed", feed, "--date", f"2025-01-0{day}", "--commit", f"{day}" * 8
                )
    optrace("drop", "--feed", "ttnn", "--run", "2025-01-03", "--yes")
    found = json.loads(
        optrace("sql", "select op, incident_id, config_id from breaks order by run_at desc", "--format=json")
    )
    broken = {one["op"]: one for one in found}
    for op in ("ttnn.add", "stablehlo.abs", "ttnn.abs"):
        optrace("mark", broken[op]["incident_id"], "--reason", f"Made up for {op}", "--ticket", "T-1")
    optrace("mark", broken["ttnn.abs"]["incident_id"], "--remove")
    optrace("mark", broken["ttnn.exp"]["config_id"], "--reason", "Made up for a config")
    optrace("mark", "ttnn.neg", "--reason", "Made up for an op", "--until", "2025-02-01")
    python("-c", _AS_THE_JOB, made_up.markdown([call(9)]))
    record_answers(optrace, folder)


def record_answers(optrace, folder):
    views = [row["name"] for row in json.loads(optrace("sql", "show tables", "--format", "json"))]
    commands = [["sql", f"from {view} order by all", "--format", "json"] for view in views]
    answers = [{"command": command, "answer": json.loads(optrace(*command))} for command in commands]
    (folder / "answers.json").write_text(json.dumps(answers))


def pack(folder, archive):
    with tarfile.open(archive, "x:gz") as packed:
        for name in ("store", "answers.json"):
            packed.add(folder / name, name)


if __name__ == "__main__":
    # The store records where its pages came from, so the folder's name says nothing of the machine.
    with tempfile.TemporaryDirectory(prefix="made-up-", dir="/tmp") as scratch:
        write(Path(sys.argv[1]).resolve(), Path(scratch))
        pack(Path(scratch), sys.argv[2])
