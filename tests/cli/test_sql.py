import csv
import io
import json
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import pytest

from scripts.servers import wait_for
from tests.made_up import Trace, as_json, call
from tests.support import OPTRACE, VIEWS

HOSTILE = "=1+1 \x1b[2J\x9b <script>a()</script> [x](http://example.invalid) | @someone `b`\n# '; drop view runs; --"


@pytest.fixture(autouse=True)
def _hostile_pages(once, ingest):
    def store(day, error):
        trace = Trace(
            "=ttnn.<b>|`x`",
            attributes={"note": HOSTILE.replace("\n", " ")},
            pcc=-0.5 if error else 1,
            atol="inf",
            more={"compile_error": error},
        )
        ingest(f"2025-01-0{day}", {"\x1b[2J.json": as_json([trace, call(1)])})

    once(lambda: [store(1, None), store(2, HOSTILE)])


def test_json_is_one_strict_array_with_the_text_unchanged(optrace):
    out = optrace("sql", "from traces where pcc < 0", "--format", "json").out
    (row,) = json.loads(out, parse_constant=pytest.fail)
    assert (row["error"], row["atol"], row["run_at"], row["inputs"][0]["shape"]) == (
        HOSTILE,
        "Infinity",
        "2025-01-02T00:00:00",
        [2, 3],
    )
    assert json.loads(optrace("sql", "from fixes", "--format", "json").out) == []


def test_csv_holds_no_formula_and_keeps_numbers(optrace):
    out = optrace("sql", "select op, error, pcc, pcc_text, stage from traces where pcc < 0", "--format", "csv").out
    _, row = csv.reader(io.StringIO(out))
    assert [row[0], row[1][:5], *row[2:]] == ["'=ttnn.<b>|`x`", "'=1+1", "-0.5", "-0.5", ""]


@pytest.mark.parametrize("command", [["sql", "select op, error from traces"], ["diff"]])
def test_markdown_holds_no_markup_from_a_page(optrace, command):
    from markdown_it import MarkdownIt

    rendered = MarkdownIt("commonmark").enable("table").render(optrace(*command, "--format", "markdown").out)
    assert "=ttnn.&lt;b&gt;|`x`" in rendered
    assert not any(markup in rendered for markup in ("<script", "<a ", "<b>", "<h1", "@someone"))


def test_no_command_sends_a_control_character_to_the_terminal(optrace, sql, ingest):
    ((config,),) = sql("select config_id from regressions")
    results = [optrace("sql", "from traces", "--format", form) for form in ("table", "csv", "json", "markdown")]
    results += [
        optrace("diff"),
        optrace("show", config),
        ingest("2025-01-03", {"\x1b[2J.json": as_json([call(1), call(2, HOSTILE)])}, status=3),
    ]
    for result in results:
        assert not {"\x1b", "\x9b"} & set(result.out + result.err)


def test_show_tables_lists_the_views(optrace):
    assert optrace("sql", "show tables", "--format", "csv").out.split()[1:] == sorted(VIEWS)


def test_statements_can_come_from_standard_input(optrace, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("select count(*) as n\nfrom runs;"))
    assert optrace("sql", "--format", "csv").out == "n\n2\n"


def test_the_prompt_survives_a_mistake(optrace, monkeypatch):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"from nothing;\nselect count(*) * 21 as n\nfrom runs;\n.quit\n")
    with os.fdopen(terminal) as typed:
        monkeypatch.setattr("sys.stdin", typed)
        done = optrace("sql")
    os.close(keyboard)
    assert ("optrace>" in done.out, "42" in done.out) == (True, True)
    assert "no view or macro 'nothing'" in done.err


def test_a_query_may_open_with_a_comment(optrace):
    assert optrace("sql", "-- A comment\nselect 1 as n", "--format", "csv").out == "n\n1\n"


def test_ctrl_c_stops_a_query_without_a_traceback():
    # Several endless scans, so that DuckDB's own threads are busy too, and not only the one that sees the signal.
    scans = " union all ".join(f"from range({start}, 1_000_000_000_000)" for start in range(4))
    query = f"set threads = 4; copy (select 1) to 'started.csv'; select sum(hash(range)) from ({scans})"
    process = subprocess.Popen(
        [*OPTRACE, "sql", query],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for("the query", Path("started.csv").exists)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[1].partition(":")[0], process.returncode) == ("Interrupted", 130)
    finally:
        process.kill()
