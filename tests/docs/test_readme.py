import shutil
from datetime import timedelta
from pathlib import Path

from pipeline.core.times import now
from tests.docs.examples import blocks, commands, is_excerpt
from tests.docs.test_graphs import dumps
from tests.github import REPOSITORY, WORKFLOW, serving_github
from tests.made_up import call, pages_of, write
from tests.made_up_ci import graph, op
from tests.sources.test_files import archive

PAGE = "README.md"


def test_the_commands_in_order(sample_store, optrace, monkeypatch):
    # The demo's nights. `test_install.py` holds the page's triage against the demo itself.
    shutil.copytree(sample_store, "store")
    write(".", dumps())
    (settings,) = blocks(PAGE, "toml")
    Path("optrace.toml").write_text(
        settings.replace("tenstorrent/tt-xla", REPOSITORY).replace("schedule-nightly.yml", WORKFLOW)
    )
    for day, pcc in ((13, 1.0), (14, 0.5)):
        archive(f"ops-2025-02-{day}.zip", pages_of([call(1, pcc)]))
    with serving_github(monkeypatch) as hub:
        graphs = {"bert/irs/ttnn_1784008145090.mlir": graph(op())}
        hub.add_run(f"{now() - timedelta(1):%Y-%m-%dT02:00:00}", {"ttnn-mlir-{job}": graphs})
        printed = [optrace(*command).out for command in commands(PAGE)]
    assert all(printed)
    assert any(is_excerpt(blocks(PAGE, "text")[1], output) for output in printed)
    assert printed[-1].startswith("Needs a person: 1 new incident")
