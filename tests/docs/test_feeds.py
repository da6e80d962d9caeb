"""The examples of docs/feeds.md, on made-up sources and a stand-in for GitHub."""

import re
from datetime import timedelta
from pathlib import Path

from pipeline.core.errors import OptraceError
from pipeline.core.times import now, show_time, when_in_name
from pipeline.store import open_store
from tests.docs.examples import blocks, commands
from tests.github import REPOSITORY, WORKFLOW, serving_github
from tests.loopback import book
from tests.made_up import call, op_by_op, pages_of, write
from tests.made_up_ci import graph, op
from tests.sources.test_files import archive
from tests.support import CHECKOUT

PAGE = "docs/feeds.md"


def test_the_settings_the_commands_and_the_query(optrace, sql, site, repository, monkeypatch):
    def made_up(text):
        text = text.replace("tenstorrent/tt-xla", REPOSITORY).replace("schedule-nightly.yml", WORKFLOW)
        return text.replace("https://example.org/tt-torch/", site.url).replace("../tt-torch", str(repository.folder))

    Path("optrace.toml").write_text(made_up("\n".join(blocks(PAGE, "toml"))))
    site.publish(book([call(1)]))
    write("docs/src/ops", pages_of([call(1)]))
    for day in (13, 14):
        archive(f"ops-2025-02-{day}.zip", pages_of([call(1)]))
        write(repository.folder / "docs/src/ops", pages_of([call(day)]))
        repository.commit(f"2025-02-{day}T00:00:00Z", {})
    with serving_github(monkeypatch) as hub:
        graphs, shard = {"bert/irs/ttnn_1784008145090.mlir": graph(op())}, {"report.json": op_by_op({})}
        hub.add_run(
            f"{now() - timedelta(1):%Y-%m-%dT02:00:00}", {"ttnn-mlir-{job}": graphs, "op-by-op-report-{job}": shard}
        )
        for arguments in commands(PAGE):
            optrace(*map(made_up, arguments))
    runs = {feed: len(open_store().runs(feed)) for feed in open_store().feeds()}
    assert runs == {"xla": 1, "graphs": 1, "site": 1, "saved": 3, "tt-torch": 2}
    assert sql("select feed, count(*) from pages where feed in ('xla', 'graphs') group by all order by all") == [
        ("graphs", 1),
        ("xla", 2),
    ]
    assert [[subject for _, subject in sql(query)] for query in blocks(PAGE, "sql")] == [["Made up"]]


def test_the_table_of_names():
    def run_of(name):
        try:
            return show_time(when_in_name(name))
        except OptraceError:
            return "refused"

    rows = re.findall(r"(?m)^\| `([^`]*2025[^`]*)` \| (.*) \|$", (CHECKOUT / PAGE).read_text())
    assert len(rows) == 6
    assert [(name, run_of(name)) for name, _ in rows] == rows
